// Graph capture and replay. Captured tasks keep their addresses and do not run until replayed.
#include "runtime/status.h"
#include "runtime/streams.h"

namespace standin {
extern "C" {

int32_t aclmdlRICaptureBegin(Stream* stream, int /*mode*/) {
  static uint32_t graph_count = 0;
  return Entry(__func__, [&] {
    REQUIRE(Live(stream).capture == nullptr, kStreamCaptured, "already capturing");
    stream->capture = new Graph{++graph_count, {}};
  });
}

int32_t aclmdlRICaptureGetInfo(Stream* stream, int* active, Graph** graph) {
  return Entry(__func__, [&] {
    *active = Live(stream).capture != nullptr;
    if (graph != nullptr) *graph = stream->capture;
  });
}

int32_t aclmdlRICaptureEnd(Stream* stream, Graph** graph) {
  return Entry(__func__, [&] {
    REQUIRE(Live(stream).capture != nullptr, kStreamNotCaptured, "not capturing");
    *graph = stream->capture;
    for (Stream* joined : AllStreams()) {
      if (joined->capture == *graph) joined->capture = nullptr;
    }
  });
}

int32_t aclmdlRIGetId(Graph* graph, uint32_t* id) {
  *id = graph->id;
  return kSuccess;
}

int32_t aclmdlRIExecuteAsync(Graph* graph, Stream* stream) {
  return Entry(__func__, [&] {
    for (const Task& task : graph->tasks) Live(stream).Submit(task);
  });
}

int32_t aclmdlRIDestroy(Graph* graph) {
  return Entry(__func__, [&] { delete graph; });
}

}  // extern "C"
}  // namespace standin
