"""The fused attention ops on the emulated 910B, as transformers and vllm-ascend call them."""

import copy

import pytest
import torch
import torch_npu
import transformers
from torch.utils.checkpoint import checkpoint

import torch_cann_ops
from tests.records import BY_NAME
from tests.records.twin import copied
from torch_cann_ops.ops.fused_infer_attention_score import NAMES as V1
from torch_cann_ops.ops.fused_infer_attention_score_v2 import NAMES as V2
from torch_cann_ops.samples.attention import random_mask, triangle
from torch_cann_ops.samples.calls import Call
from torch_cann_ops.samples.fused_infer_attention_score import inference_call
from torch_cann_ops.samples.fusion_attention import attention_call

each_version = pytest.mark.parametrize("names", [V1, V2], ids=["v1", "v2"])


def tiny_model(kind):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "head_dim": 8}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=32, initializer_range=0.3, **sizes, **heads, **experts
    )
    return transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation="eager", experts_implementation="eager"
    )


@pytest.mark.parametrize("kind", ["qwen3", "qwen3_moe"])
@pytest.mark.parametrize("is_padded", [False, True])
def test_the_flash_attention_of_transformers_trains_as_eager_attention_does(kind, is_padded):
    def loss_and_gradients(model):
        loss = model(**{name: x.to(model.device) for name, x in batch.items()}).loss
        return [x.cpu() for x in (loss, *torch.autograd.grad(loss, [*model.parameters()]))]

    model, ids = tiny_model(kind), torch.randint(32, (3, 9))
    is_token = torch.arange(9) < torch.tensor([[9], [4], [7]] if is_padded else [[9]] * 3)
    batch = {
        "input_ids": ids,
        "attention_mask": is_token.long(),
        "labels": ids.where(is_token, -100),
    }
    flash = copy.deepcopy(model).npu()
    flash.set_attn_implementation("flash_attention_2")
    with torch_cann_ops.audit("910B", all_ops=True) as report:
        got = loss_and_gradients(flash)
    torch.testing.assert_close(got, loss_and_gradients(model), rtol=1e-4, atol=1e-5)
    ops = [route.op for route in report]
    assert [ops.count(f"npu::npu_fusion_attention{end}") for end in ("", "_backward")] == [2, 2]


@each_version
def test_a_graph_decodes_with_lengths_that_are_updated(names):
    def call_with(key_lengths):
        return Call(*call.args, **call.kwargs | {names.key_lengths: key_lengths})

    def launch(key_lengths):
        given = call_with(key_lengths)
        op.out(*given.args, **given.kwargs, workspace=workspace, out=[out, no_lse])

    causal = {"atten_mask": triangle().char(), "sparse_mode": 3, "lse": False}
    sizes = {"tokens": (2, 16), "lengths": ([1, 2], [1, 1]), "cache_rank": 3}
    call = copied(inference_call(names, "TND", torch.bfloat16, **sizes, **causal), "npu")
    op, query = getattr(torch_npu, f"npu_{names.op}"), call.args[0]
    out, no_lse = torch.empty_like(query), query.new_empty(1)
    graph, event, side = torch.npu.NPUGraph(), torch.npu.ExternalEvent(), torch.npu.Stream()
    with torch.npu.graph(graph):
        stream = torch.npu.current_stream()
        workspace = call(getattr(torch_npu, f"_npu_{names.op}_get_max_workspace"))
        event.wait(stream)
        event.reset(stream)
        torch.npu.graph_task_group_begin(stream)
        launch([1, 1])
        handle = torch.npu.graph_task_group_end(stream)
        doubled = out * 2
    for key_lengths in ([5, 17], [48, 18]):
        query.normal_()
        call.kwargs["block_table"].copy_(torch.randperm(6).view(2, 3))
        with torch.npu.stream(side):
            torch.npu.graph_task_update_begin(side, handle)
            launch(key_lengths)
            torch.npu.graph_task_update_end(side)
            event.record(side)
        graph.replay()
        assert torch.equal(doubled, call_with(key_lengths)(op)[0] * 2)


@each_version
def test_infer_output_allocates_what_the_op_gives(names):
    twin, helper = BY_NAME[names.op], getattr(torch_npu, f"_npu_{names.op}_infer_output")
    taken = ("input_layout", "block_table", "num_key_value_heads", names.heads, names.returns_lse)
    for call in twin.samples():
        query, _, value = copied(call, "npu").args
        out = helper(query, value, **{name: call.kwargs.get(name) for name in taken})
        want = [(y.shape, y.dtype, query.device) for y in call(twin.function)]
        assert [(y.shape, y.dtype, y.device) for y in out] == want


def test_dropout_draws_from_the_devices_generator():
    def draw():
        return call(torch_npu.npu_fusion_attention)[0]

    call = copied(attention_call("BSH", keep_prob=0.5, seed=7), "npu")
    on_device, on_host = torch.npu.get_rng_state(), torch.get_rng_state()
    first, second = draw(), draw()
    assert not torch.equal(first, second)
    assert torch.equal(torch.get_rng_state(), on_host)
    torch.npu.set_rng_state(on_device)
    assert torch.equal(draw(), first)
    with pytest.raises(RuntimeError, match="cannot capture"), torch.npu.graph(torch.npu.NPUGraph()):
        draw()


@pytest.mark.parametrize(
    "run",
    [
        Call.__call__,
        lambda call, op: checkpoint(op, *call.args, use_reentrant=False, **call.kwargs),
    ],
)
def test_the_backward_pass_repeats_the_dropout(run):
    call = copied(attention_call("BSH", keep_prob=0.5), "npu")
    value = call.args[2].requires_grad_()
    out = run(call, torch_npu.npu_fusion_attention)[0]
    dy = torch.randn_like(out)
    (grad,) = torch.autograd.grad(out, value, dy)
    # The result is linear in the values.
    torch.testing.assert_close((grad * value).sum(), (dy * out).sum(), rtol=1e-4, atol=1e-4)


def test_packed_tokens_after_the_last_sequence_are_poisoned_unless_zeros_follow():
    def rows_of_nan(*zeros):
        ends = {"actual_seq_qlen": [3, *zeros], "actual_seq_kvlen": [9, *zeros]}
        out = copied(attention_call("TND", **ends), "npu")(torch_npu.npu_fusion_attention)[0]
        return out.cpu().isnan().all(2).all(1).tolist()

    assert rows_of_nan() == [False] * 3 + [True] * 2
    assert rows_of_nan(0) == [False] * 5


def half_call(layout, **options):
    return inference_call(V1, layout, torch.float16, **options)


@pytest.mark.parametrize(
    ("op", "call", "rule"),
    [
        ("fusion_attention", attention_call("BSH", atten_mask=triangle(9), sparse_mode=3), "2048"),
        ("fusion_attention", attention_call("BSH", atten_mask=random_mask(9, 9)), "larger than"),
        ("fusion_attention", attention_call("BSH", sizes=(8, 16)), "heads of value"),
        ("fusion_attention", attention_call("BSH", sizes=(776, 8)), "at most 768"),
        ("fusion_attention", attention_call("BSH", heads=(257, 1)), "at most 256 heads"),
        (V1.op, inference_call(V1, "BSH"), "only bfloat16 or float16"),
        (V1.op, half_call("TND", lengths=([4], [9])), "end at the last token"),
        (V1.op, half_call("BSH", lengths=(None, [9]), cache_rank=3), "multiple of 16"),
        (V1.op, half_call("BSH", rope=64), "128 or 512"),
    ],
)
def test_the_chips_limits_are_enforced(op, call, rule):
    with pytest.raises(RuntimeError, match=rule):
        copied(call, "npu")(getattr(torch_npu, f"npu_{op}"))


@pytest.mark.exhaustive
def test_training_attention_compiles_with_its_gradient():
    def loss(*args):
        return torch_npu.npu_fusion_attention(*args, **call.kwargs)[0].sin().sum()

    call = copied(attention_call("BSND", atten_mask=triangle(), sparse_mode=3), "npu")
    inputs = [x.requires_grad_() for x in call.args[:3]]
    got = torch.autograd.grad(torch.compile(loss, fullgraph=True)(*call.args), inputs)
    torch.testing.assert_close(got, torch.autograd.grad(loss(*call.args), inputs))
