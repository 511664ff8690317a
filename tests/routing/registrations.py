"""Prints the ATen ops that torch_npu leaves to the host, as data/host_ops.txt lists them.

Run it where the real torch_npu loads: on a card, or under ``python -m tests.standin``.
"""

import textwrap

import torch

_DEFINITIONS = ("PrivateUse1", "CompositeImplicitAutograd", "CompositeExplicitAutograd")
_OTHER_LAYOUTS = ("SparseCPU", "SparseCsrCPU", "QuantizedCPU", "NestedTensorCPU", "MkldnnCPU")


def _has(name, *keys):
    return any(torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for key in keys)


def _inputs(name):
    """What the functional, in-place and ``out=`` forms of an overload have in common."""
    packet, _, overload = name.partition(".")
    arguments = torch._C._get_schema(packet, overload).arguments
    return packet.removesuffix("_"), *((a.name, str(a.type)) for a in arguments if not a.is_out)


def host_ops():
    names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")]
    dense = [name for name in names if _has(name, "CPU") or not _has(name, *_OTHER_LAYOUTS)]
    lacking = [name for name in dense if not _has(name, *_DEFINITIONS)]
    # A structured op's only definition calls its out= form, which may have a kernel.
    structured = {n for n in lacking if _has(n, "CompositeExplicitAutogradNonFunctional")}
    direct = set(lacking) - structured
    forms = set(map(_inputs, direct))
    found = direct | {name for name in structured if _inputs(name) in forms}
    found.discard("aten::narrow_copy")  # Not structured: that definition is narrow and clone.
    return sorted(name.removeprefix("aten::") for name in found)


if __name__ == "__main__":
    import torch_npu  # noqa: F401

    print(textwrap.fill(" ".join(host_ops()), 100))
