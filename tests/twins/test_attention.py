"""What the attention twins promise beyond their records."""

import math
import sys

import pytest
import torch

import torch_cann_ops as cann
from tests.processes import run_python
from tests.records import BY_NAME, Call
from tests.records.twin import copied, tensors_of, widened
from torch_cann_ops.composite import attention, whole_attention
from torch_cann_ops.ops.fused_infer_attention_score import NAMES
from torch_cann_ops.samples.attention import random_mask, triangle
from torch_cann_ops.samples.fused_infer_attention_score import inference_call
from torch_cann_ops.samples.fusion_attention import attention_call

TRAINING = "fusion_attention", "fusion_attention_grad"
INFERENCE = "fused_infer_attention_score", "fused_infer_attention_score_v2"
CAUSAL = {"atten_mask": triangle(2), "sparse_mode": 3}


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(attention, "_TILE_ROWS", 2)
    monkeypatch.setattr(attention, "_TILE_SCORES", 120)


def saved(results):
    out, largest, total, empty, seed, offset, numels = results
    tensors = {"softmax_max": largest, "softmax_sum": total, "softmax_in": empty}
    return {
        "attention_in": out.detach(),
        "seed": seed,
        "offset": offset,
        "numels": numels,
        **tensors,
    }


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("name", TRAINING + INFERENCE[1:])
def test_the_size_of_tiles_changes_nothing(name):
    twin = BY_NAME[name]
    for call in twin.samples():
        twin.check(call, twin.run(twin.function, call))


@pytest.mark.parametrize(("lowest", "highest"), [(-99, 99), (-99, 0), (-1, 2), (3, 4), (-99, -2)])
@pytest.mark.parametrize("is_masked", [False, True])
def test_the_lowered_form_agrees_with_the_kernels(lowest, highest, is_masked):
    query, grad, key, value = *torch.randn(2, 2, 4, 5, 8), *torch.randn(2, 2, 2, 7, 8)
    how = attention.Scoring(random_mask(2, 1, 6, 8) if is_masked else None, lowest, highest, 0.5)
    forward = query, key, value, torch.randn(4), True, how
    out, shift, total = attention.forward(*forward)
    torch.testing.assert_close(whole_attention.forward(*forward), (out, shift, total))
    backward = grad, query, key, value, out, shift + total.log(), how
    torch.testing.assert_close(whole_attention.backward(*backward), attention.backward(*backward))


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("keep_prob", [1.0, 0.7])
def test_the_grad_op_gives_autograds_gradients(keep_prob):
    for call in map(widened, BY_NAME["fusion_attention"].samples()):
        inputs = [x.requires_grad_() for x in tensors_of(call) if x.is_floating_point()]
        results = cann.fusion_attention(*call.args, **call.kwargs, keep_prob=keep_prob)
        dy = torch.randn_like(results[0])
        options = call.kwargs | saved(results) | {"keep_prob": keep_prob}
        options["scale_value"] = options.pop("scale")
        dq, dk, dv, dpse, dsink = cann.fusion_attention_grad(
            *call.args[:3], dy, *call.args[3:], **options
        )
        assert dpse is None
        want = torch.autograd.grad(results[0], inputs, dy)
        torch.testing.assert_close((dq, dk, dv, dsink)[: len(inputs)], want)


def test_ring_attention_adds_up_from_the_statistics():
    query, key, value, dy = torch.randn(4, 6, 2, 8, dtype=torch.float64)
    halves = [*zip(key.chunk(2), value.chunk(2), strict=True)]
    outs, maxima, sums = zip(
        *(cann.fusion_attention(query, *half, 2, "SBH")[:3] for half in halves), strict=True
    )
    largest = torch.maximum(*maxima)
    shares = [total * (own - largest).exp() for own, total in zip(maxima, sums, strict=True)]
    weights = [(share / sum(shares))[..., :4].permute(2, 0, 1, 3).flatten(2) for share in shares]
    out = outs[0] * weights[0] + outs[1] * weights[1]
    merged = {"softmax_max": largest, "softmax_sum": sum(shares), "attention_in": out}
    first, second = (
        cann.fusion_attention_grad(query, *half, dy, 2, "SBH", **merged) for half in halves
    )
    grads = first[0] + second[0], torch.cat([first[1], second[1]]), torch.cat([first[2], second[2]])

    inputs = [x.clone().requires_grad_() for x in (query, key, value)]
    heads = (x.unflatten(2, (2, 4)).permute(1, 2, 0, 3) for x in inputs)
    whole = torch.nn.functional.scaled_dot_product_attention(*heads, scale=1)
    whole = whole.permute(2, 0, 1, 3).flatten(2)
    torch.testing.assert_close((out, *grads), (whole, *torch.autograd.grad(whole, inputs, dy)))


def dropout_factors(**options):
    """(sequence, head, query, key), read off equal scores and values that are one-hot."""
    zeros, one_hot = torch.zeros(128, 4, 64), torch.eye(64).repeat(2, 1)[:, None].expand(-1, 4, -1)
    ends = {"actual_seq_qlen": [64, 128], "actual_seq_kvlen": [64, 128]}
    results = cann.fusion_attention(
        zeros, zeros, one_hot, 4, "TND", keep_prob=0.8, **ends, **options
    )
    assert results[2].eq(64).all()  # The statistics precede dropout.
    assert results[6] == 2 * 4 * 64 * 64
    return results[0].view(2, 64, 4, 64).transpose(1, 2) * 64


def test_dropout_keeps_each_weight_independently(monkeypatch):
    monkeypatch.setattr(attention, "_TILE_SCORES", 512)
    torch.manual_seed(0)
    factors = torch.stack([dropout_factors(), dropout_factors()])
    assert factors.unique().tolist() == [0, 1.25]
    bound = 4 / math.sqrt(factors.numel() / 2)
    centred = (factors - 1) / 0.5
    assert centred.mean().abs() < bound
    for dim, length in enumerate(factors.shape):
        for distance in {1, length // 2}:
            assert (centred * centred.roll(distance, dim)).mean().abs() < bound, (dim, distance)


def test_dropout_follows_the_seed():
    def after_seeding():
        torch.manual_seed(3)
        return dropout_factors()

    assert torch.equal(after_seeding(), after_seeding())
    assert torch.equal(dropout_factors(seed=5), dropout_factors(seed=5))
    for other in ({"seed": 5 + 2**32}, {"seed": 5, "offset": 4}):
        assert not torch.equal(dropout_factors(seed=5), dropout_factors(**other))


@pytest.mark.usefixtures("small_tiles")
def test_dropout_is_the_same_in_the_backward_pass():
    call = widened(attention_call("BSND", sizes=(4, 4), keep_prob=0.6, **CAUSAL))

    def function(query, key, value, sink):
        torch.manual_seed(0)
        return cann.fusion_attention(query, key, value, 4, "BSND", sink=sink, **call.kwargs)[0]

    inputs = [x.requires_grad_() for x in (*call.args[:3], torch.randn(4).double())]
    torch.autograd.gradcheck(function, inputs, fast_mode=True)
    with cann.audit("910B"):  # which runs the forward pass again
        torch.autograd.gradcheck(function, inputs, fast_mode=True)


@pytest.mark.exhaustive
def test_a_compiler_does_not_freeze_dropout():
    call = attention_call("BSH", keep_prob=0.5)
    compiled = torch.compile(lambda: call(cann.fusion_attention)[0] * 2, backend="aot_eager")
    assert not torch.equal(compiled(), compiled())


def test_derivatives_that_it_lacks_raise():
    x = torch.randn(1, 3, 4, requires_grad=True)

    def function(x):
        return cann.fusion_attention(x, x, x, 1, "BSH")[0]

    with pytest.raises(NotImplementedError, match="forward mode"):
        torch.func.jvp(function, (x,), (x,))
    (grad,) = torch.autograd.grad(function(x).square().sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="attention's backward pass"):
        grad.sum().backward()


def test_decoding_reads_only_the_tokens_in_its_window():
    window = {"atten_mask": triangle(2), "sparse_mode": 4, "pre_tokens": 2, "next_tokens": 0}
    call = inference_call(
        NAMES, "TND", tokens=(2, 4), lengths=([1, 2], [11, 2]), cache_rank=3, **window
    )
    want = call(cann.fused_infer_attention_score)
    table, is_read = call.kwargs["block_table"], torch.zeros(6, 4, dtype=torch.bool)
    is_read[table[0, 2], :3] = is_read[table[1, 0], :2] = True
    table[0, :2] = table[1, 1:] = -1
    for cache in call.args[1:]:
        cache[~is_read] = math.nan
    torch.testing.assert_close(call(cann.fused_infer_attention_score), want, rtol=0, atol=0)


def test_one_latent_cache_serves_as_keys_and_values():
    call = inference_call(NAMES, "BSND", lengths=(None, [20, 3]), cache_rank=3, rope=4)
    query, latent, _ = call.args
    shared = Call(query, latent, latent, **call.kwargs)
    BY_NAME[NAMES.op].check(shared, shared(cann.fused_infer_attention_score))


@pytest.mark.parametrize("name", INFERENCE)
def test_the_out_form_writes_the_same_results(name):
    twin = BY_NAME[name]
    for call in twin.samples():
        want = twin.run(twin.op, call)
        out = [torch.zeros_like(y) if y.numel() else torch.zeros(1).half() for y in want]
        returned = twin.op.out(*copied(call).args, **call.kwargs, out=out)
        assert [y.data_ptr() for y in returned] == [y.data_ptr() for y in out]
        torch.testing.assert_close(out[0], want[0], rtol=0, atol=0)
        assert torch.equal(out[1], want[1]) if want[1].numel() else not out[1].any()


@pytest.mark.exhaustive
def test_one_compiled_graph_serves_the_steps_of_decoding():
    call = inference_call(NAMES, "BSH", tokens=(1, 8), cache_rank=3, lse=False)
    graphs = []

    def step(lengths):
        options = call.kwargs | {"actual_seq_lengths_kv": lengths}
        return cann.fused_infer_attention_score(*call.args, **options)[0]

    torch.compiler.reset()
    compiled = torch.compile(
        step, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True
    )
    for length in range(9, 20):
        torch.testing.assert_close(compiled([length, length + 3]), step([length, length + 3]))
    assert len(graphs) <= 4


@pytest.mark.exhaustive
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("keep_prob", [1.0, pytest.param(0.9, marks=pytest.mark.stress)])
def test_8192_causal_tokens_need_under_1_gib(keep_prob):
    process = run_python(f"""
        import torch, torch_cann_ops as cann
        x = [torch.randn(1, 8192, 8, 128, requires_grad=True) for _ in range(3)]
        causal = dict(atten_mask=torch.ones(2048, 2048).triu(1).bool(), sparse_mode=3, scale=0.088)
        out = cann.fusion_attention(*x, 8, "BSND", keep_prob={keep_prob}, **causal)[0]
        out.backward(torch.randn_like(out))
        print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
    """)
    assert int(process.stdout) < 2**20  # KiB, for the whole process
