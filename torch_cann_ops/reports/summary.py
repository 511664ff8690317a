"""What ``run`` prints when its command ends."""

import collections
import itertools
import textwrap
from collections.abc import Collection, Iterator, Sequence

from .findings import CAVEAT, ENGINES, KINDS, Finding, Group, Results, without_installation

_WIDTH = 100
# With the lines above and below them, the findings fit on a screen.
_MAX_LINES = 22
_FIRST_FEW = 2
_INDENT = " " * 9


def render(results: Results, accepted: Collection[Finding], strict: bool) -> str:
    """``accepted`` holds the findings that are in the baseline. They come last."""
    groups = sorted(results.groups(), key=lambda group: group.finding in accepted)
    lines = [f"torch_cann_ops: {headline(results)}"]
    if results.calls.total():
        lines += [breakdown(results), CAVEAT]
    lines = [part for line in (*lines, *results.losses) for part in _wrapped(line)]
    if groups:
        lines += ["", *_listing(groups, accepted)]
    failures = sum(group.finding.fails and group.finding not in accepted for group in groups)
    if strict and failures:
        beyond = ", beyond the baseline" if accepted else ""
        lines += ["", f"--strict fails on {counted(failures, 'slow or refused finding')}{beyond}."]
    elif strict and results.lost_failures:
        lines += ["", "--strict fails, since some of the lost findings are slow or refused."]
    return "\n".join(map(_printable, lines))


def headline(results: Results) -> str:
    total = results.calls.total()
    if not total:
        return f"no call reached the emulated {results.soc}. Only calls on `npu` tensors are seen."
    # Rounded down, so that 100% means all.
    share = (results.calls["ai_core"] + results.calls["composite"]) * 1000 // total / 10
    return f"{share:g}% of {counted(total, 'call')} would run on the AI Core of an {results.soc}."


def breakdown(results: Results) -> str:
    """The other calls. Unknown ones are counted even if there are none."""
    engines = [name for name in ENGINES if name not in ("ai_core", "composite")]
    shown = [name for name in engines if results.calls[name] or name == "unknown"]
    others = ", ".join(f"{results.calls[name]:,} {ENGINES[name]}" for name in shown)
    waits = sum(count for finding, count in results.findings.items() if finding.waits)
    return f"Others: {others}. {counted(waits, 'call')} would wait."


def remarks_on(finding: Finding, is_accepted: bool) -> list[str]:
    also_waits = finding.waits and finding.kind not in ("waits", "host")
    return ["waits"] * also_waits + ["in the baseline"] * is_accepted


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _listing(groups: Sequence[Group], accepted: Collection[Finding]) -> list[str]:
    """As many findings as fit. The first few of each kind come before the rest of any."""
    places: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)

    def turn(group: Group) -> tuple[bool, int]:
        return group.finding in accepted, min(next(places[group.finding.kind]), _FIRST_FEW)

    shown: set[Finding] = set()
    lines: list[str] = []
    for finding, *_ in sorted(groups, key=turn):
        wanted = shown | {finding}
        longer = _entries([group for group in groups if group.finding in wanted], accepted)
        if shown and len(longer) > _MAX_LINES:
            break
        shown, lines = wanted, longer
    hidden = collections.Counter(g.finding.kind for g in groups if g.finding not in shown)
    if hidden:
        kinds = ", ".join(f"{hidden[kind]:,} {kind}" for kind in KINDS if hidden[kind])
        more = counted(hidden.total(), "more finding")
        lines += _wrapped(f"... and {more} ({kinds}). `--report FILE.html` has all.")
    return lines


def _entries(groups: Sequence[Group], accepted: Collection[Finding]) -> list[str]:
    """A remedy or a reason that several findings share is given once."""
    lines: list[str] = []
    said: set[str] = set()
    for group in groups:
        lines += _heading(group, group.finding in accepted)
        if (note := group.finding.advice or group.finding.reason) not in said:
            lines += _wrapped(note, _INDENT)
            said.add(note)
    return lines


def _heading(group: Group, is_accepted: bool) -> list[str]:
    finding = group.finding
    site = without_installation(str(finding.site or "an unknown line"))
    title = (
        f"{finding.kind:{len(_INDENT)}}{group.calls:,} x {finding.op} of {finding.dtype} at {site}"
    )
    if remarks := remarks_on(finding, is_accepted):
        title += f" ({', '.join(remarks)})"
    origins = ", ".join(
        f"{word} {values[0]}" + f" and {len(values) - 1} more" * (len(values) > 1)
        for word, values in (("from", group.callers), ("in", group.tests))
        if values
    )
    if not origins:
        return [title]
    whole = f"{title}, {origins}"
    return [whole] if len(whole) <= _WIDTH else [title, _INDENT + origins]


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _printable(line: str) -> str:
    """A terminal would obey the control characters in a path or a test's name."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
