"""Where each call runs on each Ascend chip. Never imports torch_npu."""
