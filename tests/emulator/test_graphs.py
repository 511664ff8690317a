"""Graph capture and replay."""

import copy
import inspect

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


def test_a_decoding_step_replays_on_new_inputs():
    def step(token, position, cache):
        x = embedding(token).view(1, 1, 1, 8)
        cache.index_copy_(2, position, x)
        visible = torch.arange(4, device="npu") <= position
        position += 1
        return F.scaled_dot_product_attention(x, cache, cache, visible.view(1, 4)) % 3

    def start():
        token, position = torch.zeros(2, 1, dtype=torch.int64, device="npu")
        return token, position, torch.zeros(1, 1, 4, 8, device="npu")

    embedding, captured, eager = nn.Embedding(9, 8).npu(), start(), start()
    graph = torch.npu.NPUGraph()
    with torch.inference_mode(), torch.npu.graph(graph):
        assert torch.npu.is_current_stream_capturing()
        result = step(*captured)
    assert not torch.npu.is_current_stream_capturing()
    assert torch.npu.current_stream() == torch.npu.default_stream()
    for token in (3, 1, 4):
        captured[0].fill_(token), eager[0].fill_(token)
        graph.replay()
        with torch.no_grad():
            assert_close(result, step(*eager))


def test_a_training_step_has_no_effect_until_it_is_replayed():
    def trainer(model):
        optimizer = torch.optim.Adam(model.parameters(), capturable=True)

        def step():
            optimizer.zero_grad()
            (loss := model(x).sin().sum()).backward()
            optimizer.step()
            return loss

        step()
        return step

    x = torch.randn(5, 4, device="npu")
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).npu()
    twin, graph = copy.deepcopy(model), torch.npu.NPUGraph()
    step, twin_step = trainer(model), trainer(twin)
    with torch.npu.graph(graph):
        loss = step()
    assert loss.isnan()
    for _ in range(2):
        assert_close(model.state_dict(), twin.state_dict(), rtol=0, atol=0)
        x.normal_()
        graph.replay()
        assert_close(loss, twin_step())


def test_replays_draw_what_eager_calls_would():
    def step():
        y = checkpoint(lambda x: F.dropout(x).square(), x, use_reentrant=False)
        noise = torch.rand(4, device="npu", generator=own)
        return y.detach(), torch.autograd.grad(y.sum(), x)[0], noise

    def seed():
        torch.manual_seed(1), own.manual_seed(2)

    x, own = torch.ones(64, device="npu", requires_grad=True), torch.Generator("npu")
    seed()
    expected, graph = [step(), step()], torch.npu.NPUGraph()
    seed()
    graph.register_generator_state(own)
    with torch.npu.graph(graph):
        results = step()
        with pytest.raises(RuntimeError, match="change the seed from 1 to 5"):
            torch.npu.manual_seed(5)
    for each in expected:
        graph.replay()
        assert_close(results, each)


def test_what_a_graph_holds_fixed():
    x, scalar = torch.ones(2, 3, device="npu:1"), torch.tensor(2.0)
    pinned, graph = torch.ones(3).pin_memory(), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        y = x * scalar + pinned.to(x.device, non_blocking=True)
        noise = torch.rand_like(x)
    scalar.fill_(100), pinned.fill_(10), x.t_()
    graph.replay()
    first = noise.clone()
    graph.replay()
    assert y.tolist() == [[12] * 3] * 2
    assert not torch.equal(first, noise)


@pytest.mark.parametrize(
    ("wait", "name"),
    [
        (lambda x: x.sum().item(), r"aten::_local_scalar_dense \(.item\(\).*"),
        (lambda x: x[x > 0], "aten::index"),
        (lambda x: torch.tensor(1, device="npu"), "aten::_to_copy"),
        (lambda x: torch.npu.current_stream().synchronize(), "Stream.synchronize"),
    ],
)
def test_a_wait_names_the_op_and_the_line(wait, name):
    x, graph = torch.ones(2, device="npu"), torch.npu.NPUGraph()
    line = inspect.getsourcelines(wait)[1]
    message = rf"{name} at \S*test_graphs.py:{line} makes the host wait"
    with pytest.raises(RuntimeError, match=message), torch.npu.graph(graph):
        wait(x.add_(1))
    assert x.tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="without a preceding successful capture"):
        graph.replay()


def test_a_task_group_is_replaced():
    x, graph, stream = torch.ones(1, device="npu"), torch.npu.NPUGraph(), torch.npu.Stream()
    with torch.npu.graph(graph, stream=stream):
        x.add_(1)
        torch.npu.graph_task_group_begin(stream)
        x.mul_(2)
        group = torch.npu.graph_task_group_end(stream)
        x.add_(1)
    graph.replay()
    torch.npu.graph_task_update_begin(stream, group)
    x.mul_(10)
    torch.npu.graph_task_update_end(stream)
    assert x.item() == 5
    graph.replay()
    assert x.item() == 61


def test_captures_do_not_nest():
    with torch.npu.graph(torch.npu.NPUGraph()):
        with pytest.raises(RuntimeError, match="while another is being captured"):
            torch.npu.NPUGraph().capture_begin()
        assert torch.npu.is_current_stream_capturing()
