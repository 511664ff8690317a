"""Kernels for Ascend NPUs, which call aclnn."""
