"""Runs PyTorch's float32 samples of an op on the device and on the CPU, forward and backward."""

import warnings

import torch
from torch.utils._pytree import tree_leaves, tree_map

from .recording import lenient

# Their results are memory that was never written.
UNWRITTEN = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty"}
UNWRITTEN |= {"new_empty_strided"}
# As with torch_npu, a float mask takes the composite, which rounds elsewhere than the CPU's kernel.
TOLERANCES = {"nn.functional.scaled_dot_product_attention": {"rtol": 1e-5, "atol": 1e-4}}


def entries():
    """Every entry that has float32 samples on the CPU, by name. The import takes some seconds."""
    from torch.testing._internal.common_methods_invocations import op_db

    return {
        op.full_name: op
        for op in op_db
        # The jiterator's entries claim every device, and run only on CUDA.
        if torch.float32 in op.supported_dtypes("cpu") and not op.name.startswith("jiterator")
    }


def compare(entry, most_samples=None):
    """Raises if the device differs. Returns how many samples were compared."""
    torch.manual_seed(0)
    with warnings.catch_warnings(), lenient():
        warnings.simplefilter("ignore")
        samples = list(entry.sample_inputs("cpu", torch.float32, entry.supports_autograd))
        for sample in samples[:most_samples]:
            _compare_sample(entry, (sample.input, *sample.args), sample.kwargs)
    return len(samples[:most_samples])


def _compare_sample(entry, args, kwargs):
    expected = _run(entry, args, kwargs, "cpu")
    actual = _run(entry, args, kwargs, "npu")
    for ours, theirs in zip(actual, expected, strict=True):
        if not isinstance(theirs, torch.Tensor):
            assert ours == theirs
            continue
        # A factory that is given no device stays on the CPU.
        uses_device = "device" in kwargs or any(map(torch.is_tensor, tree_leaves((args, kwargs))))
        assert ours.device.type == "npu" or not uses_device, f"a result is on {ours.device}"
        if entry.name in UNWRITTEN:
            assert (ours.shape, ours.stride()) == (theirs.shape, theirs.stride())
        else:
            tolerance = TOLERANCES.get(entry.name, {})
            torch.testing.assert_close(ours.cpu(), theirs, equal_nan=True, **tolerance)


def _run(entry, args, kwargs, device):
    """The results, and then the gradients of their weighted sum."""
    args, kwargs = tree_map(lambda value: _moved(value, device), (args, kwargs))
    if entry.name == "tensor_split" and torch.is_tensor(args[1]):  # It must be on the CPU.
        args = (args[0], args[1].cpu(), *args[2:])
    torch.manual_seed(0)
    results = tree_leaves(entry(*args, **kwargs))
    inputs = [t for t in tree_leaves((args, kwargs)) if torch.is_tensor(t) and t.requires_grad]
    outputs = [t for t in results if torch.is_tensor(t) and t.requires_grad]
    if not (inputs and outputs):
        return results
    if entry.name == "linalg.eig":  # An eigenvector's phase is arbitrary, and has no derivative.
        outputs = [output.abs() for output in outputs]
    weights = [_weights(output) for output in outputs]
    return [*results, *torch.autograd.grad(outputs, inputs, weights, allow_unused=True)]


def _weights(output):
    generator = torch.Generator().manual_seed(1)
    weights = torch.randn(output.shape, dtype=output.dtype, generator=generator).to(output.device)
    return weights if output.layout == torch.strided else output.detach()


def _moved(value, device):
    if isinstance(value, str | torch.device) and str(value) == "cpu":
        return device
    if not torch.is_tensor(value):
        return value
    if value.layout != torch.strided:
        return value.detach().to(device).requires_grad_(value.requires_grad)
    # The whole storage moves, so that strides and offsets stay as the sample has them.
    flat = torch.empty(0, dtype=value.dtype).set_(value.untyped_storage()).to(device, copy=True)
    moved = flat.as_strided(value.shape, value.stride(), value.storage_offset()).detach()
    return moved.requires_grad_(value.requires_grad)
