// Streams are lazy: a task runs only when something waits for it. Code that forgets to wait
// therefore reads stale data every time, not once in a while.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <vector>

namespace standin {

using Task = std::function<void()>;

struct Graph {
  uint32_t id;
  std::vector<Task> tasks;
};

class Stream {
 public:
  explicit Stream(int device) : device(device) {}

  // Queues the task, or adds it to the graph that is being captured.
  void Submit(Task task);
  // The number of tasks queued so far, which marks a point that RunUntil can reach.
  uint64_t Position() const { return started_ + pending_.size(); }
  void RunUntil(uint64_t position);
  // Runs everything, and reports the first task that failed since the last call.
  void Finish();

  const int device;
  Graph* capture = nullptr;

 private:
  std::deque<Task> pending_;
  uint64_t started_ = 0;
  std::string fault_;
};

// Refuses a pointer that is not a live stream.
Stream& Live(Stream* stream);
const std::vector<Stream*>& AllStreams();
void RunAllStreams();
void CountSynchronization();

}  // namespace standin
