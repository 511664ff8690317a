"""The CPU kernels cross-compiled for aarch64 and run under qemu-user: `make test-aarch64`."""
