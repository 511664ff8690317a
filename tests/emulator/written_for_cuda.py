"""A CUDA program, ported by its first import alone."""

import io

import torch
import torch.distributed as dist
from torch_npu.contrib import transfer_to_npu  # noqa: F401

assert torch.cuda.is_available()
torch.cuda.set_device("cuda:1")
torch.cuda.manual_seed_all(0)
device = torch.device("cuda")
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)

model = torch.nn.Sequential(torch.nn.LazyLinear(8), torch.nn.Linear(8, 1).cuda()).to(device)
x = torch.randn(16, 4, device="cuda", generator=torch.Generator("cuda").manual_seed(0))
model(x)
model = torch.nn.parallel.DistributedDataParallel(model, device_ids=[1])
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
for scaler, autocast in (
    (torch.cuda.amp.GradScaler(init_scale=8), torch.cuda.amp.autocast()),
    (torch.amp.GradScaler("cuda", init_scale=8), torch.autocast(device_type="cuda")),
):
    losses = []
    for _ in range(3):
        optimizer.zero_grad()
        with autocast:
            y = model(x)
        losses.append(y.float().square().mean())
        scaler.scale(losses[-1]).backward()
        scaler.step(optimizer)
        scaler.update()
    assert y.dtype == torch.float16
    assert losses[-1] < losses[0]
    assert scaler.get_scale() == 8

with (
    torch.cuda.stream(torch.cuda.Stream(device)),
    torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]),
):
    made = [x.new_zeros(1, device=device), torch.ones(1).to(1), torch.ones(1).cuda(device)]
with torch.device("cuda"):
    made.append(torch.ones(1))
torch.save(torch.ones(1), file := io.BytesIO())
made.append(torch.load(io.BytesIO(file.getvalue()), map_location="cuda:1"))
made += [torch.cuda.FloatTensor([1]), torch.zeros_like(x, device=1)]
assert {(str(each.device), each.is_cuda) for each in made} == {("npu:1", True)}
assert isinstance(torch.default_generator, torch.Generator)
assert torch.cuda.memory_allocated(device) > 0
assert dist.get_backend() == "hccl"
torch.cuda.synchronize()
dist.destroy_process_group()
print(torch.cuda.get_device_name(0))
