"""What every twin promises on the CPU, checked from its record."""

import inspect

import pytest
import torch

import torch_cann_ops as cann
from tests.records import TWINS
from tests.records.twin import copied, tensors_of
from tests.tensors import assert_same_bits

pytestmark = pytest.mark.parametrize("twin", TWINS, ids=str)


def layouts(tensors):
    return [(tensor.shape, tensor.dtype, tensor.is_contiguous()) for tensor in tensors]


def test_results_match_the_reference(twin):
    for call in (*twin.samples(), *twin.edges()):
        twin.check(call, twin.run(twin.function, copied(call)))


def test_the_typed_function_has_the_schemas_arguments(twin):
    parameters = inspect.signature(twin.function).parameters.values()
    declared = [
        (p.name, p.kind is p.KEYWORD_ONLY, [*p.default] if p.default == () else p.default)
        for p in parameters
    ]
    assert declared == [
        (
            a.name,
            a.kwarg_only,
            a.default_value if a.has_default_value() else inspect.Parameter.empty,
        )
        for a in twin.facts.overload._schema.arguments
    ]


def test_only_declared_arguments_are_written_or_returned(twin):
    arguments = twin.facts.overload._schema.arguments
    written = {a.name for a in arguments if a.alias_info}
    for call in twin.samples():
        given = copied(call)
        results = [y for y in tensors_of(given(twin.op)) if y.numel()]
        before, after = (
            tensors_of(
                [v for k, v in twin.facts.bind(c.args, c.kwargs).items() if k not in written]
            )
            for c in (call, given)
        )
        assert_same_bits(after, before, nan_payloads=True, note=call)
        storages = {tensor.untyped_storage().data_ptr() for tensor in results}
        assert len(storages) == len(results), call
        assert storages.isdisjoint(tensor.untyped_storage().data_ptr() for tensor in after), call


def test_meta_describes_the_result(twin):
    for call in twin.samples():
        described = twin.run(twin.op, copied(call, "meta"))
        assert layouts(described) == layouts(twin.run(twin.op, copied(call))), call


def test_bad_calls_are_refused_in_the_same_words_and_write_nothing(twin):
    for bad in twin.bad_calls():
        bad.check(twin.op, "meta")
    for bad in (*twin.bad_calls(), *twin.make_bad_values()):
        before = tensors_of(copied(bad.call))
        bad.check(twin.op)
        assert_same_bits(tensors_of(bad.call), before)


def test_none_for_the_first_tensor_is_refused(twin):
    call, first = twin.samples()[0], twin.facts.overload._schema.arguments[0]
    with pytest.raises((TypeError, RuntimeError), match=f"{twin}.*{first.name}"):
        twin.op(None, *call.args[1:], **call.kwargs)


def test_autocast_changes_nothing(twin):
    for call in twin.samples()[::3]:
        with torch.autocast("cpu", torch.bfloat16):
            results = twin.run(twin.op, copied(call))
        twin.check(call, results)


def test_an_audit_sees_one_call_by_its_route(twin):
    for device in ("cpu", "meta"):
        call = copied(twin.samples()[0], device)
        with cann.audit("950") as report:
            call(twin.function)
        assert [(route.op, route.dtype) for route in report] == [
            (twin.name, tensors_of(call)[0].dtype)
        ]


def test_explain_finds_a_chip_that_takes_the_typical_call(twin):
    engines = {
        cann.explain(twin.name, dtype, soc).engine
        for dtype in twin.facts.dtypes or [torch.float16]
        for soc in ("910B", "950")
    }
    assert "ai_core" in engines
