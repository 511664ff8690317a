"""What importing torch_npu adds to torch."""

from typing import Any

import torch
import torch.utils.checkpoint

from . import _attention, _torch_private, distributed, npu, utils


def register() -> None:
    _torch_private.register_device_module(npu)
    torch.utils.backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)
    _torch_private.allow_on_lazy_parameters(vars(torch.Tensor)["npu"])
    torch.utils.checkpoint.DefaultDeviceType.set_device_type("npu")
    distributed.register_hccl()
    _attention.register()
    vars(torch.version)["cann"] = utils.get_cann_version()
    activities: Any = torch.profiler.ProfilerActivity
    activities.NPU = activities.PrivateUse1
