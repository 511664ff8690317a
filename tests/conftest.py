import os
import tempfile

import pytest
import torch

# The compile cache does not see edits to a rule or a backward formula, so start with an empty one.
_compile_cache = tempfile.TemporaryDirectory(prefix="inductor-")
os.environ["TORCHINDUCTOR_CACHE_DIR"] = _compile_cache.name


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)
