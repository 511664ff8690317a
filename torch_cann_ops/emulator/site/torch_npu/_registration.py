"""What importing torch_npu adds to torch."""

from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
import torch.utils.checkpoint
from torch.multiprocessing import reductions

from . import _attention, _parallel, _torch_private, distributed, npu, utils


def register() -> None:
    _torch_private.register_device_module(npu)
    torch.utils.backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)
    _torch_private.allow_on_lazy_parameters(vars(torch.Tensor)["npu"])
    torch.utils.checkpoint.DefaultDeviceType.set_device_type("npu")
    distributed.register_hccl()
    _attention.register()
    _torch_private.register_data_parallel(_parallel.scatter, _parallel.gather, _parallel.broadcast)
    ForkingPickler.register(torch.UntypedStorage, _share_storage)
    vars(torch.version)["cann"] = utils.get_cann_version()
    activities: Any = torch.profiler.ProfilerActivity
    activities.NPU = activities.PrivateUse1


def _share_storage(storage: torch.UntypedStorage) -> Any:
    if storage.device.type == "npu":
        raise NotImplementedError(
            "The emulated card cannot share an npu tensor between processes. Send `x.cpu()`."
        )
    return reductions.reduce_storage(storage)
