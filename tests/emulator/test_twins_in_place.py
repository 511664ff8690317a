"""The fused ops that write to their arguments, on the emulated 910B."""

import pytest
import torch
import torch_npu

from tests.records import BY_NAME, TWINS
from tests.records.twin import copied, tensors_of
from tests.tensors import assert_same_bits

each_twin = pytest.mark.parametrize("twin", [twin for twin in TWINS if twin.in_place], ids=str)


def function_of(twin):
    return getattr(torch_npu, twin.facts.torch_npu_op)


@each_twin
def test_a_refused_call_writes_nothing(twin):
    for bad in twin.make_bad_values():
        call = copied(bad.call, "npu")
        with pytest.raises(RuntimeError, match=f"{twin}: "):
            call(function_of(twin))
        assert_same_bits(tensors_of(call), tensors_of(bad.call))


@each_twin
def test_compiled_code_writes_through_a_view(twin):
    def step(*tensors):
        function(*(x.view_as(x) if torch.is_tensor(x) else x for x in tensors), **call.kwargs)

    call = twin.samples()[0]
    for function in (function_of(twin), twin.function):  # noqa: B007
        torch.compiler.reset()
        given = copied(call, "npu")
        torch.compile(step, fullgraph=True)(*given.args)
        twin.compare(call, tensors_of(given))


def test_a_graph_writes_on_replay_to_the_slots_of_that_time():
    cache, slots = torch.zeros(4, 2, device="npu"), torch.tensor([[0]], device="npu")
    token, graph = torch.ones(1, 2, device="npu"), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        assert torch_npu.npu_scatter_nd_update_(cache, slots, token) is cache
    for slot in (1, -1, 3):
        slots.fill_(slot)
        graph.replay()
    assert cache[:, 0].tolist() == [0, 1, 0, 1]


def test_apply_rotary_pos_emb_overwrites_query_and_key_as_a_card_does():
    call = copied(BY_NAME["apply_rotary_pos_emb"].samples()[0], "npu")
    assert_same_bits(call(torch_npu.npu_apply_rotary_pos_emb), call.args[:2])
