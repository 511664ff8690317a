import torch
import torch_npu

tokens, gamma = torch.randn(64, 128, device="npu"), torch.ones(128, device="npu")
router = torch.nn.Linear(128, 8, device="npu")
for _ in range(20):
    experts = router(torch_npu.npu_rms_norm(tokens, gamma)[0]).argmax(-1)
    by_expert = tokens[experts.argsort()]
    ends = torch.nn.functional.one_hot(experts, 8).sum(0).cumsum(0)
    batches = by_expert.tensor_split(ends[:-1].tolist())
