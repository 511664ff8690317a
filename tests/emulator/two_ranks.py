"""An Ascend program for `torchrun --nproc-per-node 2`. Its arguments name the checks to run."""

import copy
import gc
import os
import sys
import tempfile

import pytest
import torch
import torch.distributed as dist
import torch_npu
from torch.testing import assert_close

RANK = int(os.environ["RANK"])
OTHER = 1 - RANK


def npu(*values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype).npu()


def collectives():
    mine = [10 * RANK, 10 * RANK + 1]

    def after(function, out, *args, **kwargs):
        function(out, *args, **kwargs)
        return [each.tolist() for each in out]

    assert after(dist.all_reduce, npu(*mine)) == [10, 12]
    assert after(dist.all_reduce, npu(*mine, dtype=torch.bfloat16), dist.ReduceOp.AVG) == [5, 6]
    assert after(dist.all_reduce, npu(*mine, dtype=torch.int64), dist.ReduceOp.MAX) == [10, 11]
    assert after(dist.broadcast, npu(*mine), 1) == [10, 11]
    assert after(dist.reduce, npu(*mine), 1) == [10, 12] or RANK == 0
    assert after(dist.all_gather, [npu(0, 0), npu(0, 0)], npu(*mine)) == [[0, 1], [10, 11]]
    assert after(dist.all_gather_into_tensor, npu(0, 0, 0, 0), npu(*mine)) == [0, 1, 10, 11]
    assert after(dist.reduce_scatter_tensor, npu(0), npu(*mine)) == [10 + 2 * RANK]
    pieces = list(npu(*mine).split(1))
    assert after(dist.reduce_scatter, npu(0), pieces) == [10 + 2 * RANK]
    assert after(dist.scatter, npu(0), pieces if RANK else None, 1) == [10 + RANK]
    assert after(dist.all_to_all, [npu(0), npu(0)], pieces) == [[RANK], [10 + RANK]]
    assert after(dist.all_to_all_single, npu(0, 0), npu(*mine)) == [RANK, 10 + RANK]
    received, sent = [([0, 1], [0, 2]), ([2, 1], [1, 1])][RANK]
    uneven = after(dist.all_to_all_single, npu(*[0] * sum(received)), npu(*mine), received, sent)
    assert uneven == [[10], [0, 1, 11]][RANK]
    gathered = [npu(0), npu(0)] if RANK == 0 else None
    dist.gather(npu(RANK + 1), gathered)
    assert RANK or torch.cat(gathered).tolist() == [1, 2]
    objects = [None, None]
    dist.all_gather_object(objects, {"rank": RANK})
    assert objects == [{"rank": 0}, {"rank": 1}]
    (result,) = dist.all_reduce(npu(1), async_op=True).get_future().wait()
    assert (result.device, result.item()) == (torch.device("npu", RANK), 2)
    dist.barrier()


def shapes_and_dtypes():
    stacked = torch.empty(2, 3, device="npu")
    dist.all_gather_into_tensor(stacked, npu(*[RANK] * 3))
    assert stacked.tolist() == [[0] * 3, [1] * 3]
    dist.reduce_scatter_tensor(row := npu(0, 0, 0), stacked)
    assert row.tolist() == [2 * RANK] * 3
    with pytest.raises(RuntimeError, match="must be contiguous"):
        dist.all_gather_into_tensor(stacked.t(), row)
    sent = [npu(*[RANK] * (1 + RANK + to)) for to in range(2)]
    dist.all_to_all(received := [torch.empty_like(piece) for piece in sent], sent)
    assert [piece.tolist() for piece in received] == [[0] * (1 + RANK), [1] * (2 + RANK)]
    dist.all_gather(received := [npu(0), npu(0, 0)], sent[0] + 1)
    assert torch.cat(received).tolist() == [1, 2, 2]
    for dtype in (torch.int16, torch.float8_e4m3fn, torch.bool, torch.float64):
        dist.broadcast(x := npu(RANK, dtype=dtype), 1)
        assert x.cpu().item() == 1
    with pytest.raises(RuntimeError, match="allreduce: Unsupported data type at::kDouble"):
        dist.all_reduce(x)


def sync_batch_norm():
    torch.manual_seed(0)
    alone, batch, weights = torch.nn.BatchNorm1d(3), *torch.randn(2, 5, 3, 4)
    torch.nn.init.normal_(alone.weight), torch.nn.init.normal_(alone.bias)
    synced = torch.nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(alone)).npu()
    rows = slice(2, 5) if RANK else slice(2)
    x = batch[rows].npu().requires_grad_()
    (y := synced(x)).backward(weights[rows].npu())
    (expected := alone(batch.requires_grad_())).backward(weights)
    for parameter in synced.parameters():
        dist.all_reduce(parameter.grad)
    assert_close(
        [y, x.grad, synced.weight.grad, synced.bias.grad, synced.state_dict()],
        [expected[rows], batch.grad[rows], alone.weight.grad, alone.bias.grad, alone.state_dict()],
        check_device=False,
    )


def point_to_point():
    inbox = npu(-1)
    both = [dist.P2POp(dist.isend, npu(RANK), OTHER), dist.P2POp(dist.irecv, inbox, OTHER)]
    for work in dist.batch_isend_irecv(both):
        work.wait()
    assert inbox.item() == OTHER


def captured():
    x, graph = npu(0), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        y = x + 1
        dist.all_reduce(y)
    x.fill_(RANK + 1)
    graph.replay()
    assert y.item() == 5


def groups():
    options = torch_npu._C._distributed_c10d.ProcessGroupHCCL.Options()
    options.hccl_config = {"hccl_buffer_size": 200}
    alone = [dist.new_group([rank], pg_options=options) for rank in range(2)][RANK]
    dist.all_reduce(x := npu(RANK + 1), group=alone)
    assert (x.item(), dist.get_backend(alone)) == (RANK + 1, "hccl")
    gc.collect()
    backends = [group._get_backend(torch.device("npu")) for group in (alone, dist.group.WORLD)]
    assert len({backend.get_hccl_comm_name(RANK) for backend in backends}) == 2
    with pytest.raises(RuntimeError, match="No backend type associated with device type cpu"):
        dist.all_reduce(torch.ones(1))
    both = dist.new_group(backend="cpu:gloo,npu:hccl")
    for x in (torch.ones(1), npu(1)):
        dist.all_reduce(x, group=both)
        assert x.item() == 2


def matches_one_process(parallelize):
    torch.manual_seed(0)
    alone = torch.nn.Sequential(torch.nn.Linear(4, 7), torch.nn.Tanh(), torch.nn.Linear(7, 3))
    model = parallelize(copy.deepcopy(alone).npu())
    batch = torch.randn(2, 5, 4)
    for each, x in ((alone, batch), (model, batch[RANK].npu())):
        optimizer = torch.optim.SGD(each.parameters(), lr=0.5, momentum=0.9)
        for _ in range(3):
            each(x).square().mean().backward()
            torch.nn.utils.clip_grad_norm_(each.parameters(), 0.3)
            optimizer.step()
            optimizer.zero_grad()
    with torch.no_grad():
        assert_close(model(batch.npu()).cpu(), alone(batch))


def ddp():
    matches_one_process(lambda m: torch.nn.parallel.DistributedDataParallel(m, device_ids=[RANK]))


def fsdp2():
    from torch.distributed.fsdp import fully_shard

    def shard(model):
        mesh = dist.init_device_mesh("npu", (2,))
        fully_shard(model[0], mesh=mesh)
        return fully_shard(model, mesh=mesh)

    matches_one_process(shard)


def fsdp1():
    from torch.distributed.fsdp import FullyShardedDataParallel

    torch.manual_seed(0)
    alone, x = torch.nn.Linear(4, 3), torch.randn(2, 4)
    model = FullyShardedDataParallel(copy.deepcopy(alone), device_id=torch.device("npu", RANK))
    for each, rows in ((alone, x), (model, x[RANK].npu())):
        each(rows).square().mean().backward()
        torch.optim.SGD(each.parameters(), lr=0.5).step()
    assert_close(model(x.npu()).cpu(), alone(x))


def tensor_parallel_and_checkpoint():
    import torch.distributed.checkpoint as checkpoint
    from torch.distributed.tensor import Shard, distribute_tensor, randn, zeros

    mesh = dist.init_device_mesh("npu", (1, 2), mesh_dim_names=("dp", "tp"))["tp"]
    whole = torch.arange(16.0).view(4, 4)
    columns, rows = (distribute_tensor(whole, mesh, [Shard(dim)]) for dim in (1, 0))
    assert_close((columns @ rows).full_tensor().cpu(), whole @ whole)
    halves = randn(2, 8, device_mesh=mesh, placements=[Shard(0)]).full_tensor()
    assert not torch.equal(*halves)
    with tempfile.TemporaryDirectory() as folder:
        dist.broadcast_object_list(shared := [folder])
        checkpoint.save({"w": rows}, checkpoint_id=shared[0])
        loaded = {"w": zeros(4, 4, device_mesh=mesh, placements=[Shard(1)])}
        checkpoint.load(loaded, checkpoint_id=shared[0])
        assert_close(loaded["w"].full_tensor().cpu(), whole)


if __name__ == "__main__":
    torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("hccl")
    for name in sys.argv[1:]:
        globals()[name]()
        print(f"{name} passed\n", end="", flush=True)
    dist.destroy_process_group()
