#pragma once

namespace standin {

// The calling thread's device. Refuses if the thread has none.
int CurrentDevice();

}  // namespace standin
