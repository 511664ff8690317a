# For the `played_as` marker, when this folder is run without tests/npu.
from tests.npu.conftest import pytest_collection_modifyitems, pytest_configure  # noqa: F401
