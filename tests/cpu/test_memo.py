"""A call's checks are skipped only if an earlier call passed the very same ones."""

import importlib
import weakref

import pytest
import torch
from torch.overrides import TorchFunctionMode

from tests.records import BY_NAME, RECORDS, Call
from torch_cann_ops.cpu import memo

cann = torch.ops.cann


@pytest.fixture
def is_new():
    """Whether a cached function had to run for these arguments."""
    runs = []
    cached = memo.by_layout(lambda *_: runs.append(None))

    def call(*args):
        before = len(runs)
        cached(*args)
        return len(runs) > before

    return call


def test_arguments_are_told_apart(is_new):
    x = torch.ones(4, 4)
    tensors = [x, x.T, x[:2], x[:, :2], x[None], x[0, 0], x.view(torch.int32), x[:0], x[:, :0]]
    others = [0, 1, -1, 2**32, None, torch.int32, torch.int64, "round", "hybrid", "rounD", ""]
    lists = [[], [0], [1], [1, 2], [2, 1], [[1], 2], [[1, 2]]]
    calls = [(x, argument) for argument in (*tensors, *others, *lists)]
    calls += [(x,), (x, [1], 2), (x, 1, [2]), (x.T, x)]
    assert [is_new(*call) for call in calls] == [True] * len(calls)
    assert [is_new(*call) for call in calls] == [False] * len(calls)


def test_values_addresses_and_offsets_make_no_difference(is_new):
    assert is_new(torch.zeros(5))
    assert not any(map(is_new, [*torch.randn(3, 5), torch.nn.Parameter(torch.ones(5))]))


@pytest.mark.parametrize("argument", [1.5, (1, 2), [1.5]], ids=str)
def test_an_argument_of_an_unforeseen_type_is_never_remembered(is_new, argument):
    assert is_new(argument)
    assert is_new(argument)


def test_few_results_are_kept(is_new):
    assert all(map(is_new, range(memo.CAPACITY)))
    assert not any(map(is_new, range(memo.CAPACITY)))
    assert is_new(memo.CAPACITY)
    assert is_new(0)


def test_a_subclass_neither_leaves_nor_finds_a_result():
    class Flat(torch.Tensor):
        @property
        def shape(self):
            return (self.numel(),)

    shape_of, x = memo.by_layout(lambda x: x.shape), torch.ones(2, 3)
    assert [shape_of(t) for t in (x.as_subclass(Flat), x) * 2] == [(6,), (2, 3)] * 2


def test_no_address_is_read_through_a_hook(is_new):
    """It could be that of a temporary, which is freed before it is used."""
    seen = []

    class Hooked(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append(func)
            return super().__torch_function__(func, types, args, kwargs)

    class Mode(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **(kwargs or {}))

    x = torch.ones(2, 3)
    assert is_new(x)
    assert is_new(x.as_subclass(Hooked))
    with Mode():
        assert is_new(x)
    assert seen == []


def test_a_tensor_that_is_reshaped_while_it_is_checked_leaves_no_result():
    shared = torch.ones(2, 3)

    def plan(x):
        shared.t_()  # as another thread might
        return x.shape

    shape_of = memo.by_layout(plan)
    assert shape_of(shared) == (3, 2)
    assert shape_of(torch.ones(2, 3)) == (2, 3)


@pytest.mark.parametrize("record", RECORDS, ids=str)
def test_a_second_call_checks_nothing_and_uses_its_own_tensors(record, monkeypatch):
    module = importlib.import_module(f"torch_cann_ops.cpu.{record.name.partition('_dynamic')[0]}")
    first = record.samples()[0]
    first(record.op)
    x, *rest = first.args
    second = Call(x.clone().copy_(x.flatten().roll(1).view(x.shape)), *rest, **first.kwargs)
    monkeypatch.delattr(module, "check")
    record.check(second, second(record.op))


@pytest.mark.parametrize("record", RECORDS, ids=str)
def test_a_bad_call_is_refused_every_time(record):
    for bad in record.bad_calls() * 2:
        bad.check(record.op)


def test_no_tensor_is_kept_alive(is_new):
    x = torch.ones(3)
    reference = weakref.ref(x)
    assert is_new(x)
    del x
    assert reference() is None


@pytest.mark.parametrize(
    "view",
    [lambda x: x, lambda x: x[2], lambda x: x[1:, 1:], lambda x: x.T[::2], lambda x: x[2, 4]],
    ids=["whole", "row", "corner", "strided", "0-d"],
)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float64], ids=str)
def test_storage_that_shrinks_by_a_byte_after_a_good_call_is_refused(view, dtype):
    x = view(torch.ones(3, 5, dtype=dtype))
    cann.argmin(x)
    need = x.untyped_storage().nbytes()
    x.untyped_storage().resize_(need - 1)
    with pytest.raises(RuntimeError, match=f"x needs {need} bytes, but its storage has only"):
        cann.argmin(x)


def test_freed_storage_is_refused_in_any_operand():
    x, divisor = torch.ones(4), torch.ones(2)
    cann.div(x, divisor)
    divisor.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="divisor needs 8 bytes"):
        cann.div(x, divisor)


@pytest.mark.parametrize(
    ("name", "x"),
    [("grouped_quant_max", torch.randn(6, 4)), ("grouped_dequant", torch.ones(6, 4).byte())],
)
def test_groups_are_read_on_every_call(name, x):
    record, scale = BY_NAME[name], torch.tensor([1.0, 8.0])
    for ends in ([2, 6], [5, 6]):
        call = Call(x, scale, torch.tensor(ends))
        record.check(call, call(record.op))
    with pytest.raises(RuntimeError, match="group_list ends at row 7"):
        record.op(x, scale, torch.tensor([2, 7]))
