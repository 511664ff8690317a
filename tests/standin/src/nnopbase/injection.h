// Failures on request.
#pragma once

namespace standin {

// Refuses, once, if a failure is armed for this phase of this function.
void FailIfInjected(const char* function, int phase);

}  // namespace standin
