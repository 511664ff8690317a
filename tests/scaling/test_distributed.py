"""Two gloo ranks run every scenario in one launch; the tests check what each rank saw."""

import functools
import math
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from tests.ranks import run_on_ranks
from tests.tensors import assert_same_bits
from torch_cann_ops import DelayedScaling, hifloat8, update_scales

from .steps import E4M3FN, batch, state, step

pytestmark = pytest.mark.xdist_group("scaling_ranks")


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(()))
        self.scaling = DelayedScaling(3, E4M3FN, amax_history_len=2)

    def forward(self, x, ends):
        return self.scaling(x * self.weight, ends).sum()


def micro_batches_under_ddp(rank):
    model = DistributedDataParallel(Model())
    for amaxes in ([[1, 7, None], [1, 1, None], [1, 1, None]], [[8, 1, 1], [1, 1, 4], [1, 1, 1]])[
        rank
    ]:
        model(*batch(amaxes)).backward()
    update_scales(model, dist.group.WORLD)
    return model.module.scaling.amax_history


def nonfinite_on_one_rank(rank):
    scaling = DelayedScaling(4, E4M3FN)
    step(scaling, 2, 2, 2, 2)
    scaling(*batch([[math.nan, 4, 4, 1], [4, math.nan, math.inf, 8]][rank]))
    scaling.update(dist.group.WORLD)
    return scaling.scale, scaling.nonfinite, scaling.saturated


def modules_that_one_rank_skips(rank):
    model = nn.ModuleList([DelayedScaling(1, E4M3FN), DelayedScaling(2, hifloat8)])
    model[rank](*batch([[2], [3, 5]][rank]))
    with mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as all_reduce:
        update_scales(model, dist.group.WORLD)
        update_scales(nn.Linear(1, 1), dist.group.WORLD)
    return [module.scale.tolist() for module in model], all_reduce.call_count


def without_a_group(rank):
    return step(DelayedScaling(1, E4M3FN), 2 + 2 * rank)


def distributed_checkpoint(folder):
    from torch.distributed import checkpoint
    from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict

    saved, loaded = DistributedDataParallel(Model()), DistributedDataParallel(Model())
    step(saved.module.scaling, 1, 2, math.nan)
    saved(*batch([3, None, 5]))
    checkpoint.save(get_model_state_dict(saved), checkpoint_id=folder)
    target = get_model_state_dict(loaded)
    checkpoint.load(target, checkpoint_id=folder)
    set_model_state_dict(loaded, target)
    return state(loaded), state(saved)


def run_scenarios(folder, rank):
    return {
        "ddp": micro_batches_under_ddp(rank),
        "nonfinite": nonfinite_on_one_rank(rank),
        "skipped": modules_that_one_rank_skips(rank),
        "alone": without_a_group(rank),
        "checkpoint": distributed_checkpoint(folder / "checkpoint"),
    }


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    return run_on_ranks(functools.partial(run_scenarios, folder), 2, folder)


def test_every_ranks_amax_survives_ddp(ranks):
    for seen in ranks:
        assert seen["ddp"].tolist() == [[8, 7, 4], [0, 0, 0]]


def test_nonfinite_amax_on_one_rank_keeps_the_scale_on_all(ranks):
    for seen in ranks:
        scale, nonfinite, saturated = seen["nonfinite"]
        assert scale.tolist() == [224, 224, 224, 56]
        assert nonfinite.tolist() == [True, True, True, False]
        assert saturated.tolist() == [False, False, False, True]


def test_one_collective_updates_modules_that_a_rank_never_ran(ranks):
    for seen in ranks:
        assert seen["skipped"] == ([[224], [5, 3]], 1)


def test_nothing_is_communicated_without_a_group(ranks):
    assert [seen["alone"] for seen in ranks] == [[224], [112]]


def test_distributed_checkpoint_restores_a_ddp_model(ranks):
    for seen in ranks:
        assert_same_bits(*seen["checkpoint"])
