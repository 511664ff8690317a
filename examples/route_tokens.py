import torch
import torch_npu  # noqa: F401

tokens = torch.randn(64, 128, device="npu")
router = torch.nn.Linear(128, 8, device="npu")
for _ in range(20):
    scores, experts = router(tokens).softmax(-1).topk(2)
    ends = torch.nn.functional.one_hot(experts, 8).sum((0, 1)).cumsum(0)
    confident = tokens[scores[:, 0] > 0.2]
print("each expert's rows end at", ends.tolist())
