"""Tensors on the device: their memory, what ops do to it, and how they are copied and saved."""

import copy
import gc
import io
import pickle
import threading
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close


def numbers(*shape):
    return torch.arange(1.0, 1 + torch.Size(shape).numel()).view(shape)


def test_ops_write_to_the_memory_that_views_share():
    x = numbers(3, 4).npu()
    row, address = x[1], x.data_ptr()
    assert x.t().mul_(2)._base is x
    torch.neg(x[0], out=x[2])
    assert x.data_ptr() == address
    assert row.tolist() == [10, 12, 14, 16]
    assert x[2].tolist() == [-2, -4, -6, -8]


def test_out_grows_and_its_views_follow():
    out = torch.empty(1, device="npu")
    view = out[:1]
    with pytest.warns(UserWarning, match="was resized"):
        assert torch.add(numbers(100, 100).npu(), 1, out=out) is out
    assert_close(out.cpu(), numbers(100, 100) + 1)
    assert view.item() == 2
    assert out.untyped_storage().nbytes() == 40000


def test_resize_and_set():
    x = numbers(4).npu(1)
    assert x.resize_(1000)[:4].tolist() == [1, 2, 3, 4]
    assert x.untyped_storage().device == x.device == torch.device("npu:1")
    other = torch.empty(0, device="npu:1").set_(x.untyped_storage(), 1, (2,))
    assert other.tolist() == [2, 3]
    assert other.set_().shape == (0,)
    assert other.untyped_storage().device == x.device


def test_a_storage_is_freed_and_filled_again():
    x = numbers(256).npu()
    before = torch.npu.memory_allocated()
    x.untyped_storage().resize_(0)
    assert torch.npu.memory_allocated() == before - 1024
    with pytest.raises(RuntimeError, match=r"aten::sum.* has no memory"):
        x.sum()
    x.untyped_storage().resize_(1024)
    assert x.fill_(2).sum().item() == 512


def test_overlap_is_refused_as_on_the_cpu():
    x = numbers(8).npu()
    with pytest.raises(RuntimeError, match="single memory location"):
        x[1:].add_(x[:-1])


def test_lazy_conjugates_and_negations():
    z = torch.complex(numbers(2, 2), -numbers(2, 2).t())
    on_device = z.npu().conj()
    assert on_device.is_conj()
    assert_close((on_device * z.npu()).cpu(), z.conj() * z)
    assert_close(on_device.imag.cpu(), z.conj().imag)


def test_python_numbers_do_not_promote():
    x = numbers(3).half().npu()
    assert (x % 2.0).dtype == (2.0 - x).dtype == torch.float16


def test_results_are_on_the_device_that_the_call_names():
    x = torch.ones(2, device="npu:1")
    assert (x + x).device == torch.rand_like(x).device == x.new_zeros(1).device == x.device
    assert torch.zeros_like(x, device="cpu").is_cpu
    assert torch.zeros_like(x, device="npu").device == torch.device("npu:0")
    assert x.to("meta").is_meta
    with pytest.raises(RuntimeError, match="npu:1 and npu:0"):
        x + x.to("npu:0")
    with pytest.raises(RuntimeError, match=r"Invalid device npu:2.* has 2 devices"):
        x.to("npu:2")


def test_an_index_may_be_on_the_cpu():
    x, index = numbers(3).npu(), torch.tensor([2, 0])
    x[index] = x[[0, 1]]
    assert x[index].tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="same device"):
        numbers(3)[index.npu()]


def test_memory_counts_live_tensors_on_each_device():
    gc.collect()
    first, second = (torch.npu.memory_allocated(i) for i in range(2))
    torch.npu.reset_peak_memory_stats(1)
    x = torch.ones(1000, device="npu:1")
    y = (x + 1).mul_(2)[:10]
    assert torch.npu.memory_allocated(1) == second + 8000
    del x, y
    assert (torch.npu.memory_allocated(0), torch.npu.memory_allocated(1)) == (first, second)
    assert torch.npu.max_memory_allocated(1) == second + 8000


def test_a_transfer_copies():
    host = numbers(3)
    there = host.npu()
    back = there.cpu()
    there.zero_()
    assert host.tolist() == back.tolist() == [1, 2, 3]


def test_each_thread_has_its_own_device():
    seen = []
    with torch.npu.device(1):
        thread = threading.Thread(target=lambda: seen.append(torch.ones(1, device="npu").device))
        thread.start()
        thread.join()
    assert seen == [torch.device("npu:0")]


def saved_and_loaded(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded])
def test_a_duplicate_keeps_the_device_and_shared_memory(duplicate):
    x = numbers(2, 3).npu(1)
    whole, column = duplicate([x, x[:, 1]])
    whole.add_(10)
    assert (column.device, column.tolist(), x[0, 0].item()) == (x.device, [12, 15], 1)


def test_pickle():
    x = nn.Parameter(numbers(2, 3).npu(1))
    assert_close(pickle.loads(pickle.dumps(x)), x)


def test_tied_weights_stay_tied():
    model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5))
    weight = model[1].weight = model[0].weight
    for device in ("npu", "npu:1", "cpu"):
        model.to(device)
        assert model[0].weight is model[1].weight is weight
        assert weight.device.type == torch.device(device).type


def test_printing_gives_the_cpus_digits_and_no_warning(recwarn):
    assert repr(torch.tensor([0.5, 1e-3]).npu()) == "tensor([0.5000, 0.0010], device='npu:0')"
    assert not recwarn


RANDOM = {
    "randn": lambda x: torch.randn(64, device="npu"),
    "rand_like": torch.rand_like,
    "randint": lambda x: torch.randint(1000, (64,), device="npu"),
    "randperm": lambda x: torch.randperm(64, device="npu"),
    "normal": lambda x: torch.normal(0.0, 1.0, (64,), device="npu"),
    "uniform_": lambda x: x.clone().uniform_(),
    "multinomial": lambda x: x.multinomial(32),
    "dropout": F.dropout,
    "attention": lambda x: F.scaled_dot_product_attention(*[x.view(1, 1, 16, 4)] * 3, None, 0.5),
}


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 1, 2)])
def test_class_indices_may_be_int32(shape):
    scores = numbers(*shape).requires_grad_()
    target = scores.argmin(1)
    on_device, small = scores.npu(), target.int().npu()
    loss, expected = F.cross_entropy(on_device, small), F.cross_entropy(scores, target)
    assert_close(loss.cpu(), expected)
    assert_close(torch.autograd.grad(loss, scores), torch.autograd.grad(expected, scores))
    assert_close(F.one_hot(small, num_classes=3).cpu(), F.one_hot(target, 3).int())
    with pytest.raises(IndexError, match="out of bounds"):
        F.cross_entropy(on_device, small + 3)


@pytest.mark.parametrize("draw", RANDOM.values(), ids=RANDOM)
def test_random_ops_draw_from_the_devices_generator(draw):
    x = torch.ones(64, device="npu")
    state, cpu_state = torch.npu.get_rng_state(), torch.get_rng_state()
    first, second = draw(x), draw(x)
    torch.npu.set_rng_state(state)
    assert torch.equal(draw(x), first)
    assert not torch.equal(first, second)
    assert torch.equal(torch.get_rng_state(), cpu_state)


def test_a_generator_of_ones_own():
    state = torch.npu.get_rng_state()
    generators = [torch.Generator("npu").manual_seed(seed) for seed in (1, 1, 1 + 2**32)]
    a, b, c = (torch.rand(8, device="npu", generator=g).tolist() for g in generators)
    assert a == b != c
    assert torch.equal(torch.npu.get_rng_state(), state)
    with pytest.raises(RuntimeError, match="Expected a 'npu' device type for generator"):
        torch.rand(1, device="npu", generator=torch.Generator())


def test_histc_counts_integers():
    counts = torch.histc(torch.tensor([0, 3, 3, 1], dtype=torch.int32).npu(), 4, 0, 3)
    assert (counts.dtype, counts.tolist()) == (torch.int32, [1, 1, 0, 2])
    with pytest.raises(RuntimeError, match="not implemented"):
        torch.histc(torch.tensor([1]))


def test_a_custom_op_with_only_a_cpu_kernel():
    with torch.library._scoped_library("emulator_test", "DEF") as library:
        library.define("halves(Tensor x) -> Tensor[]")
        library.impl("halves", lambda x: (x * 2).chunk(2), "CPU")
        low, high = torch.ops.emulator_test.halves(numbers(4).npu(1))
    assert (high.device, high.tolist()) == (torch.device("npu:1"), [6, 8])
    assert low.is_set_to(high.as_strided((2,), (1,), 0))


def test_what_the_card_lacks_says_so():
    with pytest.raises(NotImplementedError, match="returns a sparse, nested or quantized tensor"):
        numbers(2).npu().to_sparse()


@pytest.mark.parametrize("dtypes", [(torch.float16, torch.float32), (torch.float32, torch.float16)])
def test_a_product_promotes_its_operands_as_cann_does(dtypes):
    a, b = (numbers(2, 2).to("npu", dtype).requires_grad_() for dtype in dtypes)
    zero = torch.zeros_like(a)
    products = (a @ b, a[None].bmm(b[None]), zero.addmm(a, b), zero.baddbmm(a[None], b[None]))
    for product in products:
        assert (product.dtype, product.flatten().tolist()) == (a.dtype, [7, 10, 15, 22])
    products[0].sum().backward()
    assert (b.grad.dtype, b.grad.tolist()) == (b.dtype, [[4, 4], [6, 6]])
    with pytest.raises(RuntimeError, match="same dtype"):
        a @ b.to("npu", torch.float64)


@pytest.mark.parametrize("draw", [torch.randn, torch.randperm])
def test_the_cpu_refuses_a_generator_of_the_device(draw):
    with pytest.raises(RuntimeError, match="Expected a 'cpu' device type for generator"):
        draw(3, generator=torch.Generator("npu"))


def test_a_tensor_is_not_shared_between_processes():
    with pytest.raises(NotImplementedError, match=r"Send `x.cpu\(\)`"):
        ForkingPickler.dumps(numbers(2).npu())
    assert pickle.loads(ForkingPickler.dumps(numbers(2))).is_shared()


def test_data_parallel_splits_a_batch_among_the_devices():
    model, x = nn.Linear(3, 2).npu(), numbers(5, 3).npu()
    expected, devices = torch.autograd.grad(model(x).square().sum(), model.weight)[0], set()
    model.register_forward_hook(lambda _, inputs, output: devices.add(output.device.index))
    nn.DataParallel(model)(x).square().sum().backward()
    assert devices == {0, 1}
    assert_close(model.weight.grad, expected)
