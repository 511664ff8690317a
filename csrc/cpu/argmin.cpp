// argmin reduces lines: one for each index of the axes that are kept. Lines are visited in memory
// order, a batch at a time, by the loop that suits their layout.
#include <algorithm>
#include <mutex>

#include "argmin_loops.h"
#include "gather.h"
#include "kernels.h"
#include "output.h"
#include "parallel.h"

namespace cann_cpu {
namespace {

constexpr int64_t kBatch = 4096;

struct Lines {
  const char* data;
  const char* limit;  // the end of the input's last element
  Layout kept;        // weights are places in the result, or for a full reduction in x
  Layout starts;      // the same, with all axes merged that continue each other in memory
  Axis along;
  bool reduce_all;
};

// For a full reduction any axis would do. Long lines leave few to compare afterwards.
const Axis* best_axis_to_reduce(const Layout& layout) {
  const auto merit = [](const Axis& a) {
    return std::pair(std::min<int64_t>(a.size, 64), -a.stride);
  };
  return std::max_element(layout.begin(), layout.end(),
                          [&](const Axis& a, const Axis& b) { return merit(a) < merit(b); });
}

Lines find_lines(const Input& x, int64_t dim) {
  Lines lines{x.data, x.data + x.item, {}, {}, {}, dim < 0};
  Axis kept[64];
  int rank = 0;
  const Layout whole(x);
  for (const Axis& axis : whole) lines.limit += (axis.size - 1) * axis.stride;
  if (lines.reduce_all) {
    const Axis* chosen = best_axis_to_reduce(whole);
    lines.along = *chosen;
    for (const Axis& axis : whole) {
      if (&axis != chosen && axis.stride != 0) kept[rank++] = axis;
    }
  } else {
    lines.along = {x.shape[dim], x.strides[dim] * x.item, 0};
    int64_t weight = 1;
    for (int64_t d = x.shape.size(); d-- > 0;) {
      if (d == dim || x.shape[d] == 1) continue;
      kept[rank++] = {x.shape[d], x.strides[d] * x.item, weight};
      weight *= x.shape[d];
    }
  }
  if (lines.along.stride == 0) lines.along.size = 1;  // all equal, so the first wins
  // As an unsigned number less one, a stride of 0 sorts outermost.
  std::sort(kept, kept + rank, [](const Axis& a, const Axis& b) {
    return uint64_t(a.stride) - 1 < uint64_t(b.stride) - 1;
  });
  for (int axis = 0; axis < rank; ++axis) {
    lines.kept.wrap(kept[axis]);
    lines.starts.wrap(kept[axis].size, kept[axis].stride);
  }
  return lines;
}

enum class Strategy {
  kRows,             // each line is consecutive in memory
  kColumns,          // neighbouring lines are
  kGatheredRows,     // neither: copy stretches of one line
  kGatheredColumns,  // or, if lines are short or far apart, one element of many lines
};

Strategy choose_strategy(const Lines& lines, int64_t item) {
  const Axis along = lines.along, across = lines.starts[0];
  if (along.stride == item && along.size > std::min<int64_t>(4, 16 / item)) return Strategy::kRows;
  if (across.stride == item && across.size * along.size >= 64) return Strategy::kColumns;
  const bool denser_along = across.stride == 0 || along.stride < across.stride;
  if (along.size >= 32 && (denser_along || lines.kept.count() < 16)) return Strategy::kGatheredRows;
  return Strategy::kGatheredColumns;
}

// One thread's results for a batch of lines, and the scratch space to find them in.
template <class Order>
class Batch {
  using Loops = ArgminLoops<Order>;
  using Key = typename Loops::Key;
  using Best = typename Loops::Best;
  static constexpr int64_t kItem = Loops::kItem, kWidth = Loops::kWidth;
  static constexpr int64_t kFolded = 4 * kWidth;

 public:
  Batch(const Lines& lines, Strategy strategy)
      : lines_(lines),
        strategy_(strategy),
        room_(std::min(kBatch, lines.kept.count()) + kFolded + kWidth),
        keys_(room_),
        own_indices_(room_),
        indices_(own_indices_.get()),
        state_(strategy == Strategy::kRows ? 0 : 2 * (room_ / kWidth + 1)),
        buffer_(strategy == Strategy::kGatheredRows      ? kBatch * kItem
                : strategy == Strategy::kGatheredColumns ? Loops::kRowsAtOnce * room_ * kItem
                                                         : 0) {}

  Best operator[](int64_t line) const { return {keys_.get()[line], indices_[line]}; }
  const int64_t* indices() const { return indices_; }

  // Reduces elements [begin, end) of `count` lines. Indices count from `begin`, and those of a full
  // batch can go straight to `target`.
  void reduce(int64_t first, int64_t count, int64_t begin, int64_t end, int64_t* target = nullptr) {
    indices_ = target ? target : own_indices_.get();
    const char* data = lines_.data + begin * lines_.along.stride;
    const int64_t n = end - begin;
    if (strategy_ == Strategy::kGatheredColumns) return gathered_columns(data, first, count, n);
    const int64_t stride = lines_.starts[0].stride;
    for_each_run(lines_.starts, first, count, [&](Run run, int64_t done) {
      const char* start = data + run.offset;
      if (strategy_ == Strategy::kRows) return rows(start, stride, run.count, n, done);
      if (strategy_ == Strategy::kColumns) return columns(start, run.count, n, done);
      for (int64_t i = 0; i < run.count; ++i) set(done + i, gathered_row(start + i * stride, n));
    });
  }

  // Takes in the result for a later stretch of a line, which starts at `offset`.
  void merge(int64_t line, Best later, int64_t offset) {
    if (later.key < (*this)[line].key) set(line, {later.key, later.index + offset});
  }

 private:
  void set(int64_t line, Best best) {
    keys_.get()[line] = best.key;
    indices_[line] = best.index;
  }

  CANN_HOT_LOOP void rows(const char* data, int64_t stride, int64_t count, int64_t n,
                          int64_t line) {
    Key* __restrict keys = keys_.get() + line;
    int64_t* __restrict indices = indices_ + line;
    const char* limit = lines_.limit;
    const auto keep = [&](int64_t row, Best best) CANN_INLINE_LAMBDA {
      keys[row] = best.key;
      indices[row] = best.index;
    };
    if (n <= Loops::kShortRow) {
      for (int64_t row = 0; row < count; ++row) {
        prefetch(data + row * stride);
        keep(row, Loops::short_row(data + row * stride, n, limit));
      }
      return;
    }
    in_strands(count, n * kItem, [&](int64_t row, int64_t distance, int together) {
      const char* const first = data + row * stride;
      if (together == 1) return keep(row, Loops::long_row(first, n));
      const auto best = Loops::template long_rows<kStrands>(first, distance * stride, n);
      for (int i = 0; i < kStrands; ++i) keep(row + i * distance, best[i]);
    });
  }

  Best gathered_row(const char* data, int64_t n) {
    Layout line;
    line.wrap(n, lines_.along.stride);
    char* buffer = buffer_.get();
    Best best{Loops::kHighest, 0};
    for (int64_t start = 0; start < n; start += kBatch) {
      const int64_t count = std::min(kBatch, n - start);
      gather(data, line, kItem, start, start + count, buffer);
      const Best next = count > Loops::kShortRow
                            ? Loops::long_row(buffer, count)
                            : Loops::short_row(buffer, count, buffer + kBatch * kItem);
      if (next.key < best.key) best = {next.key, start + next.index};
    }
    return best;
  }

  CANN_HOT_LOOP void columns(const char* data, int64_t width, int64_t n, int64_t line) {
    // Long, narrow columns with no gaps fill vectors if several rows are read as one.
    const bool foldable = width < kWidth && lines_.along.stride == width * kItem;
    const int64_t fold = foldable && n * width >= 64 * kFolded ? kFolded / width : 1;
    const int64_t pitch = fold * lines_.along.stride;
    const auto fetch = [&](int64_t row, int64_t) {
      return typename Loops::Rows{data + row * pitch, pitch, lines_.limit};
    };
    Loops::columns(fold * width, n / fold, fetch, state_.get(), keys_.get() + line,
                   indices_ + line);
    if (fold == 1) return;
    for (int64_t column = 0; column < width; ++column) {
      std::pair<Key, int64_t> least{Loops::kHighest, n};
      for (int64_t i = 0; i < fold; ++i) {
        const Best best = (*this)[line + i * width + column];
        least = std::min(least, {best.key, best.index * fold + i});
      }
      for (int64_t row = n - n % fold; row < n; ++row) {
        const char* element = data + (row * width + column) * kItem;
        least = std::min(least, {Loops::keys_at(element, lines_.limit)[0], row});
      }
      set(line + column, {least.first, least.second});
    }
  }

  void gathered_columns(const char* data, int64_t first, int64_t count, int64_t n) {
    char* buffer = buffer_.get();
    const int64_t step = lines_.along.stride, pitch = room_ * kItem;
    const auto fetch = [&](int64_t row, int64_t rows) {
      for (int64_t i = 0; i < rows; ++i) {
        gather(data + (row + i) * step, lines_.starts, kItem, first, first + count,
               buffer + i * pitch);
      }
      return typename Loops::Rows{buffer, pitch, buffer + Loops::kRowsAtOnce * pitch};
    };
    Loops::columns(count, n, fetch, state_.get(), keys_.get(), indices_);
  }

  const Lines& lines_;
  const Strategy strategy_;
  const int64_t room_;
  Scratch<Key> keys_;
  Scratch<int64_t> own_indices_;
  int64_t* indices_;
  Scratch<ShortVec<Key>> state_;
  Scratch<char> buffer_;
};

void write_indices(const Layout& kept, int64_t first, int64_t count, const int64_t* indices,
                   char* out, DType dtype) {
  const int64_t weight = kept[0].weight;
  const auto write = [&](auto* result) {
    for_each_run(kept, first, count, [&](Run run, int64_t done) {
      auto* __restrict to = result + run.position;
      if (weight == 1) {
        for (int64_t i = 0; i < run.count; ++i) to[i] = indices[done + i];
      } else {
        for (int64_t i = 0; i < run.count; ++i) to[i * weight] = indices[done + i];
      }
    });
  };
  dtype == DType::kInt32 ? write(reinterpret_cast<int32_t*>(out))
                         : write(reinterpret_cast<int64_t*>(out));
}

template <class Order>
void reduce_lines(const Lines& lines, char* out, DType out_dtype, int threads) {
  using Key = typename Order::Key;
  const int64_t count = lines.kept.count(), n = lines.along.size;
  const Strategy strategy = choose_strategy(lines, sizeof(Key));
  const int parts = part_count(count * (n * sizeof(Key) + 8), threads);

  std::pair<Key, int64_t> overall{std::numeric_limits<Key>::max(), INT64_MAX};
  std::mutex overall_lock;
  const auto deliver = [&](const Batch<Order>& batch, int64_t first, int64_t size) {
    if (!lines.reduce_all) {
      return write_indices(lines.kept, first, size, batch.indices(), out, out_dtype);
    }
    decltype(overall) least{std::numeric_limits<Key>::max(), INT64_MAX};
    for_each_run(lines.kept, first, size, [&](Run run, int64_t done) {
      for (int64_t i = 0; i < run.count; ++i) {
        const int64_t start = run.position + i * lines.kept[0].weight;
        const auto best = batch[done + i];
        least = std::min(least, {best.key, start + best.index * lines.along.weight});
      }
    });
    const std::lock_guard<std::mutex> guard(overall_lock);
    overall = std::min(overall, least);
  };

  const bool by_rows = strategy == Strategy::kRows || strategy == Strategy::kGatheredRows;
  if (parts > 1 && count <= std::min({kBatch, n, by_rows ? 8 * parts : kBatch}) && parts <= n) {
    // Few lines: each thread takes a stretch of all of them.
    std::vector<Batch<Order>> batches;
    batches.reserve(parts);
    for (int part = 0; part < parts; ++part) batches.emplace_back(lines, strategy);
    std::vector<int64_t> starts(parts);
    parallel_for(n, parts, threads, [&](int part, int64_t begin, int64_t end) {
      batches[part].reduce(0, count, starts[part] = begin, end);
    });
    for (int part = 1; part < parts; ++part) {
      for (int64_t line = 0; line < count; ++line) {
        batches[0].merge(line, batches[part][line], starts[part]);
      }
    }
    deliver(batches[0], 0, count);
  } else {
    const bool in_place = !lines.reduce_all && out_dtype == DType::kInt64 && lines.kept.rank() == 1;
    parallel_for(count, parts, threads, [&](int, int64_t begin, int64_t end) {
      Batch<Order> batch(lines, strategy);
      for (int64_t first = begin; first < end; first += kBatch) {
        const int64_t size = std::min(kBatch, end - first);
        if (in_place && size == kBatch) {
          batch.reduce(first, size, 0, n, reinterpret_cast<int64_t*>(out) + first);
        } else {
          batch.reduce(first, size, 0, n);
          deliver(batch, first, size);
        }
      }
    });
  }
  if (lines.reduce_all) write_indices(Layout(), 0, 1, &overall.second, out, out_dtype);
}

}  // namespace

void argmin(const Input& x, int64_t dim, char* out, DType out_dtype, int threads) {
  if (x.numel() == 0) return;
  const Lines lines = find_lines(x, dim);
  if (dim >= 0) {
    const int64_t bytes = lines.kept.count() * (out_dtype == DType::kInt32 ? 4 : 8);
    prepare_output(out, bytes, bytes, threads);
  }
  const auto reduce = [&](auto order) {
    reduce_lines<decltype(order)>(lines, out, out_dtype, threads);
  };
  switch (x.dtype) {
    case DType::kUInt8:
      return reduce(IntegerOrder<uint8_t>{});
    case DType::kInt8:
      return reduce(IntegerOrder<int8_t>{});
    case DType::kInt16:
      return reduce(IntegerOrder<int16_t>{});
    case DType::kInt32:
      return reduce(IntegerOrder<int32_t>{});
    case DType::kInt64:
      return reduce(IntegerOrder<int64_t>{});
    case DType::kHalf:
      return reduce(FloatOrder<int16_t, 0x7C00>{});
    case DType::kBFloat16:
      return reduce(FloatOrder<int16_t, 0x7F80>{});
    case DType::kFloat:
      return reduce(FloatOrder<int32_t, 0x7F800000, float>{});
    default:
      return reduce(FloatOrder<int64_t, 0x7FF0000000000000, double>{});
  }
}

}  // namespace cann_cpu
