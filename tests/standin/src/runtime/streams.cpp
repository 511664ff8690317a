#include "runtime/streams.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "runtime/device.h"
#include "runtime/status.h"

namespace standin {
namespace {

constexpr size_t kStreamDepth = 1024;

auto& streams = Immortal<std::vector<Stream*>>();
std::atomic<int64_t> synchronizations;

}  // namespace

void Stream::Submit(Task task) {
  if (capture != nullptr) {
    capture->tasks.push_back(std::move(task));
    return;
  }
  pending_.push_back(std::move(task));
  if (pending_.size() > kStreamDepth) RunUntil(started_ + 1);
}

void Stream::RunUntil(uint64_t position) {
  while (started_ < position) {
    const Task task = std::move(pending_.front());
    pending_.pop_front();
    ++started_;
    try {
      task();
    } catch (const Refusal& refusal) {
      if (fault_.empty()) fault_ = refusal.message;
    } catch (const std::exception& error) {
      if (fault_.empty()) fault_ = error.what();
    }
  }
}

void Stream::Finish() {
  REQUIRE(capture == nullptr, kStreamCaptured, "cannot wait for a stream that is being captured");
  RunUntil(Position());
  REQUIRE(fault_.empty(), kKernelFault, "a task failed: " + std::exchange(fault_, {}));
}

Stream& Live(Stream* stream) {
  REQUIRE(std::ranges::find(streams, stream) != streams.end(), kRuntimeInvalidParameter,
          "not a live stream");
  return *stream;
}

const std::vector<Stream*>& AllStreams() { return streams; }

void RunAllStreams() {
  for (Stream* stream : streams) stream->RunUntil(stream->Position());
}

void CountSynchronization() { ++synchronizations; }

extern "C" {

int32_t aclrtCreateStream(Stream** stream) {
  return Entry(__func__, [&] { *stream = streams.emplace_back(new Stream(CurrentDevice())); });
}

int32_t aclrtCreateStreamWithConfig(Stream** stream, uint32_t /*priority*/, uint32_t /*flags*/) {
  return aclrtCreateStream(stream);
}

// The object stays allocated, since events may still point to it.
int32_t aclrtDestroyStream(Stream* stream) {
  return Entry(__func__, [&] { std::erase(streams, &Live(stream)); });
}

int32_t aclrtDestroyStreamForce(Stream* stream) { return aclrtDestroyStream(stream); }

int32_t aclrtSynchronizeStream(Stream* stream) {
  CountSynchronization();
  return Entry(__func__, [&] { Live(stream).Finish(); });
}

int32_t aclrtSynchronizeStreamWithTimeout(Stream* stream, int32_t /*timeout*/) {
  return aclrtSynchronizeStream(stream);
}

int32_t aclrtSynchronizeDevice() {
  CountSynchronization();
  return Entry(__func__, [] {
    for (Stream* stream : streams) {
      if (stream->device == CurrentDevice()) stream->Finish();
    }
  });
}

int32_t aclrtStreamQuery(Stream* stream, int* not_ready) {
  *not_ready = 0;
  return Entry(__func__, [&] { Live(stream).Finish(); });
}

int64_t standinSynchronizations() { return synchronizations; }

}  // extern "C"
}  // namespace standin
