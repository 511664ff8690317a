"""The HTML report: one file that needs no network, with the findings by file and line."""

import collections
import itertools
import re
import string
import tokenize
from collections.abc import Collection, Iterable
from html import escape
from importlib import resources

from . import summary
from .findings import CAVEAT, KINDS, Finding, Group, Results, Site, position

_CONTEXT_LINES = 2


def render(results: Results, accepted: Collection[Finding]) -> str:
    """``accepted`` holds the findings that are in the baseline."""
    groups = results.groups()
    by_file: dict[str, list[Group]] = collections.defaultdict(list)  # the worst file comes first
    for group in groups:
        by_file[position(group.finding)[0]].append(group)
    kinds = collections.Counter(group.finding.kind for group in groups)
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return string.Template(template).substitute(
        soc=escape(results.soc),
        headline=escape(summary.headline(results)),
        breakdown=escape(summary.breakdown(results)),
        caveat=escape(CAVEAT),
        losses="".join(f'<p class="loss">{escape(loss)}</p>' for loss in results.losses),
        kinds="".join(
            f'<label data-kind="{kind}"><input type="checkbox" value="{kind}" checked> '
            f'<span class="kind">{kind}</span> {kinds[kind]}</label>'
            for kind in KINDS
            if kinds[kind]
        ),
        files="\n".join(_file(name, found, accepted) for name, found in by_file.items()),
    )


def _file(name: str, groups: list[Group], accepted: Collection[Finding]) -> str:
    site = groups[0].finding.site
    source = _source(site) if site else []
    in_order = sorted(groups, key=_line_of)
    lines = (
        f"<article>{_excerpt(source, line)}"
        f"{''.join(_finding(group, group.finding in accepted) for group in found)}</article>"
        for line, found in itertools.groupby(in_order, _line_of)
    )
    return "\n".join([f"<section><h2>{escape(name or 'No known line')}</h2>", *lines, "</section>"])


def _line_of(group: Group) -> int:
    return position(group.finding)[1]


def _finding(group: Group, is_accepted: bool) -> str:
    finding = group.finding
    facts = [summary.counted(group.calls, "call"), str(finding.site or "")]
    facts += summary.remarks_on(finding, is_accepted)
    advice = f"<p><b>Advice:</b> {_prose(finding.advice)}</p>" if finding.advice else ""
    return (
        f'<div class="finding" data-kind="{finding.kind}">'
        f'<h3><span class="kind">{finding.kind}</span> <code>{escape(finding.op)}</code> of '
        f"{escape(finding.dtype)} <small>{escape(' · '.join(filter(None, facts)))}</small></h3>"
        f"<p>{_prose(finding.reason)}</p>{advice}"
        f"{_list('From', map(_quoted, group.callers))}{_list('In', group.tests)}</div>"
    )


def _prose(text: str) -> str:
    return re.sub("`([^`]+)`", r"<code>\1</code>", escape(text))


def _list(word: str, items: Iterable[str]) -> str:
    """Folded, if there are several."""
    rows = [f"{word} <code>{escape(item)}</code>" for item in items]
    if len(rows) < 2:
        return "".join(f"<p>{row}</p>" for row in rows)
    others = "".join(f"<p>{row}</p>" for row in rows[1:])
    return f"<details><summary>{rows[0]} and {len(rows) - 1} more</summary>{others}</details>"


def _quoted(site: Site) -> str:
    return f"{site}  {''.join(_source(site)[site.line - 1 : site.line]).strip()}"


def _excerpt(source: list[str], line: int) -> str:
    numbers = range(max(line - _CONTEXT_LINES, 1), min(line + _CONTEXT_LINES, len(source)) + 1)
    rows = "".join(
        f'<{tag} data-line="{number}">{escape(source[number - 1].rstrip())}\n</{tag}>'
        for number in numbers
        for tag in ["mark" if number == line else "span"]
    )
    return f"<pre>{rows}</pre>" if rows else ""


def _source(site: Site) -> list[str]:
    """Nothing, for code that came from no file or whose file has gone."""
    try:
        with tokenize.open(site.path) as file:
            return file.readlines()
    except (OSError, SyntaxError, UnicodeError):
        return []
