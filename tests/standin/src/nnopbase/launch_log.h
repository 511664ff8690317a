// The log of launches, one JSON object a line. It is kept only while someone records.
#pragma once

#include "nnopbase/plan.h"

namespace standin {

void LogLaunch(const Plan& plan, void* entry_point, const Stream& stream);

}  // namespace standin
