"""The internals of ``python -m torch_cann_ops``. Importing the package does not load them."""
