"""These tests share one process that has the emulated card, and are not collected without it:

    python -m torch_cann_ops run --soc 910B --devices 2 -- python -m pytest tests/emulator

Those in `test_parity*.py` are marked `npu`, and must also hold for the real torch_npu.
"""

from torch_cann_ops.emulator import cards


def pytest_ignore_collect(collection_path):
    if cards.active() is None and not collection_path.name.startswith("test_parity"):
        return True
    return None
