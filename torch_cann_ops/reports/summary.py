"""What ``run`` prints when its command ends."""

import textwrap
from collections.abc import Collection, Sequence

from .findings import CAVEAT, ENGINES, Finding, Group, Results

_WIDTH = 100
# With the lines above and below them, the findings fit on a screen.
_MAX_FINDINGS = 10
_MAX_LINES = 22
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


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _listing(groups: Sequence[Group], accepted: Collection[Finding]) -> list[str]:
    """As many findings as fit. Advice that several share is given once."""
    lines: list[str] = []
    said: set[str] = set()
    shown = 0
    for group in groups[:_MAX_FINDINGS]:
        finding = group.finding
        note = finding.advice or finding.reason
        entry = _entry(group, finding in accepted)
        if note not in said and (finding.advice or finding.kind != "waits"):
            entry += _wrapped(note, _INDENT)
        if shown and len(lines) + len(entry) > _MAX_LINES:
            break
        lines += entry
        said.add(note)
        shown += 1
    if hidden := len(groups) - shown:
        lines.append(f"... and {counted(hidden, 'more finding')}. `--report FILE.html` has all.")
    return lines


def _entry(group: Group, is_accepted: bool) -> list[str]:
    finding = group.finding
    title = f"{finding.kind:{len(_INDENT)}}{group.calls:,} x {finding.op} of {finding.dtype}"
    lines = [f"{title} at {finding.site or 'an unknown line'}{' (in the baseline)' * is_accepted}"]
    origins = [
        f"{word} {values[0]}" + f" and {len(values) - 1} more" * (len(values) > 1)
        for word, values in (("from", group.callers), ("in", group.tests))
        if values
    ]
    return [*lines, _INDENT + ", ".join(origins)] if origins else lines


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
