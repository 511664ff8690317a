"""The outcomes of ``selftest`` as text for a bug ticket."""

import collections
import textwrap
from collections.abc import Iterator, Sequence

from . import text
from .checks import Label, Outcome

Results = Sequence[tuple[Label, Outcome]]

_LIMITS = (
    "Each route is the one that the library's tables predict: only a profiler can see which core "
    "CANN\nused. The routes for dims of 2^31 elements or more were not run."
)


def failures(results: Results) -> Results:
    """A probe that raises has answered its question, and has not failed."""
    return [
        (label, outcome) for label, outcome in results if label.op and outcome.status == "failed"
    ]


def describe(results: Results) -> str:
    failed = [
        f"{label.name} [{_route(label, outcome)}]\n{textwrap.indent(outcome.detail, '    ')}"
        for label, outcome in failures(results)
    ]
    findings = text.section(
        "Findings (what CANN's source leaves open; please report them)", _findings(results)
    )
    return text.paragraphs(
        text.section("Cases that agree with the reference", _tally(results)),
        findings,
        _LIMITS if findings else "",
        text.section("Failures", failed),
    )


def _route(label: Label, outcome: Outcome) -> str:
    return outcome.route or label.implementation


def _tally(results: Results) -> list[str]:
    passes: dict[str, dict[str, list[bool]]] = collections.defaultdict(dict)
    for label, outcome in results:
        if label.op:
            route = _route(label, outcome)
            passes[label.op].setdefault(route, []).append(outcome.status == "passed")
    cells = {
        op: ", ".join(f"{route} {sum(each)}/{len(each)}" for route, each in routes.items())
        for op, routes in passes.items()
    }
    return text.columns(cells)


def _findings(results: Results) -> Iterator[str]:
    by_question = collections.defaultdict(list)
    for label, outcome in results:
        if label.question:
            by_question[label.question].append((label, outcome))
    for question, answers in by_question.items():
        against = [(label, outcome) for label, outcome in answers if outcome.status != "passed"]
        # An answer from the host route says nothing about the chip, so name the routes.
        routes = ", ".join(sorted({outcome.route for _, outcome in answers} - {""}))
        if not against:
            yes = f"Yes [{routes}]" if routes else "Yes"
            yield f"{question} {'Untried: the host did the work' if routes == 'host' else yes}"
            continue
        label, outcome = against[0]
        if label.op is None:
            verdict = "It raised" if outcome.status == "failed" else "It gave"
            detail = outcome.detail
        else:
            verdict = f"No, in {len(against)} of {len(answers)} cases"
            is_expected = all(outcome.status == "finding" for _, outcome in against)
            verdict += ", as the manual expects of this chip" * is_expected
            detail = f"{label.name}: {outcome.detail}"
        yield f"{question} {verdict}:\n{textwrap.indent(detail, '    ')}"
