import itertools

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode

import torch_cann_ops as ops
from tests.records import BY_NAME, Call
from tests.tensors import as_list, assert_same_bits, from_bytes, to_bytes

from .calls import bind, each_op, replace, spread, tensor_positions

pytestmark = pytest.mark.filterwarnings("error:There is a performance drop")


def data_positions(record, call):
    return [p for p in tensor_positions(call) if p not in record.may_stay_on_cpu]


def stack(tensors, dim=0):
    """`torch.stack` for any dtype."""
    return from_bytes(torch.stack([*map(to_bytes, tensors)], dim).numpy(), tensors[0].dtype)


def shuffled(tensor):
    elements = to_bytes(tensor).flatten(0, -2) if tensor.dim() else to_bytes(tensor)[None]
    elements = elements[torch.randperm(len(elements))].view(*tensor.shape, tensor.element_size())
    return from_bytes(elements.numpy(), tensor.dtype)


def check(record, call, positions, examples, *, last=False, wrap=lambda f: f, device="cpu"):
    """Compare one batched call with the reference on each example, a tuple of arguments."""
    dims = tuple(call.args[position].dim() if last else 0 for position in positions)
    batches = [stack(column, dim) for column, dim in zip(zip(*examples), dims, strict=True)]  # noqa: B905
    batched = replace(call, positions, batches).to(device)
    function, batches = bind(record.op, batched, positions)
    results = wrap(torch.vmap(function, dims))(*batches)
    for number, example in enumerate(examples):
        want = replace(call, positions, example)(record.reference)
        assert_same_bits([result[number] for result in results], want, note=f"{call} {positions}")


def three_examples(call, positions):
    return [[shuffled(call.args[position]) for position in positions] for _ in range(3)]


@each_op
def test_each_example_matches_the_reference(record):
    for number, call in enumerate(record.samples()):
        data = data_positions(record, call)
        for positions in {tuple(data), *((position,) for position in data)}:
            check(record, call, positions, three_examples(call, positions), last=number % 2)


@pytest.mark.npu
@each_op
def test_on_an_npu(record):
    for call in record.samples()[1:4]:
        positions = data_positions(record, call)
        with ops.settings(slow_path="allow"):
            check(record, call, positions, three_examples(call, positions), device="npu")


@each_op
def test_compiled(record):
    def compiled(function):
        # Dynamo cannot read a data-dependent size from a batched tensor, so it breaks the graph.
        whole = torch.Tag.dynamic_output_shape not in record.op.tags
        return torch.compile(function, backend="aot_eager", fullgraph=whole)

    torch.compiler.reset()
    call = record.samples()[1]
    positions = data_positions(record, call)
    check(record, call, positions, three_examples(call, positions), wrap=compiled)


@pytest.mark.parametrize("name", ["split_v_dynamic", "split_v_dynamic_dim"])
def test_traced_dynamic_splits(name):
    record = BY_NAME[name]

    def batched(x, indices):
        rest = replace(call, tensor_positions(call)[1:], indices).args[1:]
        return torch.vmap(lambda example: record.op(example, *rest))(x)

    for call in record.samples()[:3]:
        x, *indices = (call.args[position] for position in tensor_positions(call))
        graph = make_fx(batched, tracing_mode="fake")(stack([x, x]), indices)
        assert_same_bits([p[1] for p in graph(stack([-x, x]), indices)], call(record.reference))


@each_op
def test_nested_and_empty_batches(record):
    for call, batch in itertools.product(spread(record.samples(), 4), [(2, 3), (0, 2), (2, 0)]):
        function, operands = bind(record.op, call, data_positions(record, call))
        results = torch.vmap(torch.vmap(function))(*(x.expand(*batch, *x.shape) for x in operands))
        want = [result.expand(*batch, *result.shape) for result in as_list(call(record.reference))]
        assert_same_bits(results, want, note=call)


@each_op
def test_the_work_is_not_a_loop_over_the_batch(record):
    class Calls(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.append(op)
            return op(*args, **kwargs or {})

    call, counts = record.samples()[0], []
    function, operands = bind(record.op, call, data_positions(record, call))
    for size in (2, 7):
        seen, batches = [], [stack([operand] * size) for operand in operands]
        with Calls():
            torch.vmap(function)(*batches)
        counts.append(len(seen))
    assert counts[0] == counts[1] > 0


@each_op
def test_bad_calls_are_refused_in_the_same_words(record):
    def batched(first, *args, **kwargs):
        return torch.vmap(lambda x: record.op(x, *args, **kwargs))(first.expand(2, *first.shape))

    for bad in record.bad_calls():
        bad.check(batched)


@pytest.mark.parametrize(("position", "name"), [(0, "size_splits"), (1, "dim")])
def test_batched_split_sizes_raise(position, name):
    indices = [torch.tensor([1, 1]), torch.tensor(0)]
    function, _ = bind(ops.split_v, Call(torch.ones(2, 2), *indices), [position + 1])
    with pytest.raises(RuntimeError, match=f"split_v: {name} is batched by vmap"):
        torch.vmap(function)(torch.stack([indices[position]] * 3))


@pytest.mark.parametrize("name", ["grouped_quant_max", "grouped_dequant"])
@pytest.mark.parametrize("group_list_type", [0, 1])
def test_each_example_may_have_its_own_groups(name, group_list_type):
    record = BY_NAME[name]
    call = Call(*record.samples()[0].args, group_list_type=group_list_type, padded=True)
    counts = torch.tensor([[1, 2, 3], [0, 0, 0], [4, 0, 1]])
    lists = counts if group_list_type == 1 else counts.cumsum(1)
    check(record, call, [2], [[group_list] for group_list in lists])

    lists[1, 2] = 7  # would reach into the next example
    with pytest.raises(RuntimeError, match=f"{name}: group_list ends at row 7, but must end at or"):
        torch.vmap(bind(record.op, call, [2])[0])(lists)
