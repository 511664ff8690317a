"""The base of the tests that are written for torch_npu. Values are compared on the host."""
