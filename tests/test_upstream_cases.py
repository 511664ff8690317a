"""The cases of CANN's own test suites, with each deliberate difference stated as a rule."""

import math

import pytest
import torch

from tests import shared_data
from tests.records import BY_NAME, Call
from tests.tensors import FLOATS, as_list, random_values

OPS = ["argmin", "broadcast_to", "inplace_copy", "split_v", "div", "grouped_quant_max"]
FORMAT_NAMES = {34: "hifloat8", 35: "float8_e5m2", 36: "float8_e4m3fn"}
QUICK_ELEMENTS, LONG_ELEMENTS = 2**17, 2**26


def tensors(case):
    return {name: arg for name, arg in case["args"].items() if isinstance(arg, dict)}


def dtype_of(spec, default="float32"):
    return getattr(torch, spec.get("dtype", default).replace("hifloat8", "uint8"))


def is_about_the_c_interface(case):
    """Null pointers, private formats and outputs that the caller allocated wrongly."""
    args = case["args"]
    if any(arg is None for name, arg in args.items() if name != "round_mode"):
        return True
    if any(spec.get("format") == "FRACTAL_NZ" for spec in tensors(case).values()):
        return True
    if isinstance(args.get("out"), list):
        return len(args["out"]) != len(args["sizes"])
    return "y" in args and (
        args["y"]["shape"] != args["x"]["shape"]
        or args["amax"]["dtype"] != args["x"]["dtype"]
        or args["y"]["dtype"] != FORMAT_NAMES.get(args["dst_type"], args["y"]["dtype"])
    )


def applies(case):
    has_unknown_size = any(-1 in spec.get("shape", ()) for spec in tensors(case).values())
    asserts_something = case["expect"]["ok"] is not None
    return asserts_something and not has_unknown_size and not is_about_the_c_interface(case)


def we_are_wider(case):
    args = case["args"]
    return (
        len(args["x"].get("shape", ())) > 8
        or args.get("group_list", {}).get("dtype") == "int32"
        or args.get("round_mode", "") is None
    )


def we_are_narrower(case):
    """div takes floats only, and never broadcasts the numerator."""
    return case["op"] == "div" and not (
        case["divisor_tiles_numerator"]
        and all(dtype_of(spec) in FLOATS for spec in tensors(case).values())
    )


def to_call(case, make):
    """The record and the call that stand for a case."""
    args = case["args"]

    def tensor(name, default_shape=None):
        spec = args[name]
        shape = spec.get("shape", default_shape)
        if "strides" not in spec:
            return make(shape, dtype_of(spec))
        span = spec["offset"] + sum(
            n * step for n, step in zip(shape, spec["strides"], strict=True)
        )
        return make([span + 1], dtype_of(spec)).as_strided(shape, spec["strides"], spec["offset"])

    x = tensor("x", [6, 128])
    out_dtype = dtype_of(args["out"]) if isinstance(args.get("out"), dict) else None
    match case["op"]:
        case "argmin":
            if "dtypes" in case["expect"]:
                out_dtype = getattr(torch, case["expect"]["dtypes"][0])
            call = Call(x, args["dim"], args["keepdim"], out_dtype=out_dtype)
        case "broadcast_to":
            call = Call(x, args["shape"])
        case "inplace_copy":
            return BY_NAME["broadcast_to"], Call(x, args["out"]["shape"])
        case "split_v":
            call = Call(x, args["sizes"], args["dim"])
        case "div":
            call = Call(x, tensor("other"), out_dtype=out_dtype)
        case "grouped_quant_max":
            spec = args["group_list"]
            ends = torch.full(spec.get("shape", [3]), len(x), dtype=dtype_of(spec, "int64"))
            call = Call(
                x, tensor("scale", [3]), ends, args.get("round_mode"), args.get("dst_type", 35)
            )
    return BY_NAME[case["op"]], call


def on_meta(shape, dtype):
    return torch.empty(shape, dtype=dtype, device="meta")


def should_pass(case):
    return (case["expect"]["ok"] or we_are_wider(case)) and not we_are_narrower(case)


def cases_of(op):
    cases = [c for c in shared_data.load("upstream_cases.json") if c["op"] == op and applies(c)]
    assert len(cases) > 10
    return cases


@pytest.mark.parametrize("op", OPS)
def test_outcome_shapes_and_dtypes(op):
    for case in cases_of(op):
        record, call = to_call(case, on_meta)
        if not should_pass(case):
            with pytest.raises((RuntimeError, IndexError), match=f"^{record.name}: "):
                call(record.op)
            continue
        results, expect = as_list(call(record.op)), case["expect"]
        # CANN's kernel tests write a scalar as [1].
        shapes = [list(result.shape) or [1] for result in results]
        if "shape" in expect or "shapes" in expect:
            assert shapes == [s or [1] for s in expect.get("shapes", [expect.get("shape")])], case
        if "dtypes" in expect:
            wanted = [dtype_of({"dtype": name}) for name in expect["dtypes"]]
            assert [result.dtype for result in results] == wanted, case


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize(
    "sizes",
    [
        pytest.param(range(QUICK_ELEMENTS), id="small"),
        pytest.param(range(QUICK_ELEMENTS, LONG_ELEMENTS), id="large", marks=pytest.mark.stress),
    ],
)
def test_values(op, sizes):
    for case in filter(should_pass, cases_of(op)):
        record, call = to_call(case, on_meta)
        if max(math.prod(t.shape) for t in (call.args[0], *as_list(call(record.op)))) in sizes:
            record, call = to_call(case, random_values)
            record.check(call, call(record.op))
