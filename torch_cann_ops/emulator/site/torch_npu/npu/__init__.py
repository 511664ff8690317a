"""``torch.npu``."""

from torch_cann_ops.emulator.graphs import *

from . import amp, memory, npu_config, npugraph_ex, random, streams, utils
from ._tensor_types import *
from .amp import (
    get_amp_supported_dtype,
    get_autocast_dtype,
    is_autocast_enabled,
    set_autocast_dtype,
    set_autocast_enabled,
)
from .memory import *
from .mstx import mstx
from .npu_config import *
from .random import *
from .streams import *
from .utils import *
from .utils import _is_in_bad_fork, _lazy_call, _lazy_init

# Activation checkpointing saves the device's RNG state only if this is set.
_initialized = True
