// An event is a position in a stream; waiting for it runs that stream up to there.
#include "runtime/status.h"
#include "runtime/streams.h"

namespace standin {

struct Event {
  Stream* stream = nullptr;
  uint64_t position = 0;
  Graph* capture = nullptr;

  void Reach() const {
    if (stream != nullptr) stream->RunUntil(position);
  }
};

extern "C" {

int32_t aclrtCreateEventWithFlag(Event** event, uint32_t /*flags*/) {
  *event = new Event;
  return kSuccess;
}

int32_t aclrtCreateEventExWithFlag(Event** event, uint32_t flags) {
  return aclrtCreateEventWithFlag(event, flags);
}

int32_t aclrtDestroyEvent(Event* event) {
  return Entry(__func__, [&] { delete event; });
}

int32_t aclrtRecordEvent(Event* event, Stream* stream) {
  return Entry(__func__, [&] { *event = {&Live(stream), stream->Position(), stream->capture}; });
}

int32_t aclrtStreamWaitEvent(Stream* stream, Event* event) {
  return Entry(__func__, [&] {
    if (event->capture != nullptr && event->capture == event->stream->capture) {
      // The stream joins the capture. A graph is one list, which already keeps the order.
      Live(stream).capture = event->capture;
    } else {
      Live(stream).Submit([recorded = *event] { recorded.Reach(); });
    }
  });
}

int32_t aclrtSynchronizeEvent(Event* event) {
  CountSynchronization();
  return Entry(__func__, [&] { event->Reach(); });
}

int32_t aclrtQueryEventStatus(Event* event, int* complete) {
  *complete = 1;
  return Entry(__func__, [&] { event->Reach(); });
}

}  // extern "C"
}  // namespace standin
