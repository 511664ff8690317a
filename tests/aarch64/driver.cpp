// Serves kernel calls over standard input and output, so that the Python tests can run kernels that
// were built for another CPU. emulated.py is the other end.
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <string>

#include "kernels.h"

namespace {

using cann_cpu::DType;
using cann_cpu::Input;

void receive(void* data, size_t bytes) {
  if (std::fread(data, 1, bytes, stdin) != bytes) std::exit(0);
}

// Reads the arguments of one call, and sends back its outputs.
class Call {
 public:
  ~Call() {
    for (const std::string& data : outputs_) std::fwrite(data.data(), 1, data.size(), stdout);
    std::fflush(stdout);
  }

  int64_t integer() {
    int64_t value;
    receive(&value, sizeof value);
    return value;
  }

  DType dtype() { return DType(integer()); }

  std::vector<int64_t> integers() {
    std::vector<int64_t> values(integer());
    for (int64_t& value : values) value = integer();
    return values;
  }

  const std::string& bytes() {
    std::string& data = inputs_.emplace_back(integer(), '\0');
    receive(data.data(), data.size());
    return data;
  }

  Input input() { return {bytes().data(), dtype(), integer(), integers(), integers()}; }

  char* output() { return outputs_.emplace_back(integer(), '\xA5').data(); }

 private:
  std::deque<std::string> inputs_, outputs_;
};

void serve() {
  Call call;
  const std::string op = call.bytes();
  const int threads = call.integer();
  const Input x = call.input();
  char* out = op == "split_v" ? nullptr : call.output();
  if (op == "argmin") {
    const int64_t dim = call.integer();
    cann_cpu::argmin(x, dim, out, call.dtype(), threads);
  } else if (op == "broadcast_to") {
    cann_cpu::broadcast_to(x, call.integers(), out, threads);
  } else if (op == "split_v") {
    const std::vector<int64_t> sizes = call.integers();
    std::vector<char*> outs(sizes.size());
    for (char*& piece : outs) piece = call.output();
    cann_cpu::split_v(x, sizes, call.integer(), outs, threads);
  } else if (op == "div") {
    const Input divisor = call.input();
    cann_cpu::div(x, divisor, out, call.dtype(), threads);
  } else if (op == "dynamic_quant") {
    const double target = std::stod(call.bytes());
    const bool multiplies = call.integer();
    const DType dtype = call.dtype();
    cann_cpu::dynamic_quant(x, target, multiplies, out, dtype, call.output(), threads);
  } else if (op == "dynamic_mx_quant") {
    const cann_cpu::MxRounding rounding{bool(call.integer()), bool(call.integer())};
    const DType dtype = call.dtype();
    cann_cpu::dynamic_mx_quant(x, rounding, out, dtype, call.output(), threads);
  } else {
    const Input scale = call.input();
    const std::vector<int64_t> ends = call.integers();
    const DType dtype = call.dtype();
    if (op == "grouped_dequant")
      return cann_cpu::grouped_dequant(x, scale, ends, out, dtype, threads);
    const bool hybrid = call.integer();
    cann_cpu::grouped_quant_max(x, scale, ends, hybrid, out, dtype, call.output(), threads);
  }
}

}  // namespace

int main() {
  for (;;) serve();
}
