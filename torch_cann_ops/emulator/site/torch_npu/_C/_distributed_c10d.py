"""The class of the ``"hccl"`` back end."""

import dataclasses
from typing import Any

import torch.distributed as dist


class ProcessGroupHCCL(dist.ProcessGroupGloo):
    """gloo, to which ``torch_npu.distributed`` hands the memory of npu tensors."""

    @dataclasses.dataclass
    class Options:
        """Accepted as ``pg_options``. They tune HCCL, and change no result."""

        hccl_config: dict[str, Any] = dataclasses.field(default_factory=dict)
        is_high_priority_stream: bool = False
        global_ranks_in_group: list[int] = dataclasses.field(default_factory=list)
        group_id: str = ""
        group_name: str = ""

    def get_hccl_comm_name(self, rank: int, init_comm: bool = True) -> str:
        return f"group_name_{self.options.group_name}"
