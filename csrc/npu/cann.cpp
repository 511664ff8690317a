#include "cann.h"

namespace cann_npu {
namespace {

// From opbase, include/nnopbase/opdev/op_errno.h.
constexpr struct {
  Status status;
  const char* name;
} kStatusNames[] = {
    {161001, "ACLNN_ERR_PARAM_NULLPTR"},
    {161002, "ACLNN_ERR_PARAM_INVALID"},
    {361001, "ACLNN_ERR_RUNTIME_ERROR"},
    {561000, "ACLNN_ERR_INNER"},
    {561001, "ACLNN_ERR_INNER_INFERSHAPE_ERROR"},
    {561002, "ACLNN_ERR_INNER_TILING_ERROR"},
    {561003, "ACLNN_ERR_INNER_FIND_KERNEL_ERROR"},
    {561101, "ACLNN_ERR_INNER_CREATE_EXECUTOR"},
    {561103, "ACLNN_ERR_INNER_NULLPTR"},
    {561107, "ACLNN_ERR_INNER_OPP_PATH_NOT_FOUND"},
    {561112, "ACLNN_ERR_INNER_OPP_KERNEL_PKG_NOT_FOUND"},
};

}  // namespace

std::string describe_status(Status status) {
  for (const auto& known : kStatusNames) {
    if (known.status == status) return std::to_string(status) + " (" + known.name + ")";
  }
  return std::to_string(status);
}

}  // namespace cann_npu
