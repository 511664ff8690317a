"""The calls that a person should look at, and their order."""

import collections
import dataclasses
import re
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

Value = TypeVar("Value")

#: Worst first, each with its name in a summary.
ENGINES = {
    "refused": "refused",
    "host": "host",
    "ai_cpu": "AI CPU",
    "unknown": "unknown",
    "transfer": "transfer",
    "composite": "composite",
    "ai_core": "AI Core",
}
#: These fail a strict audit or run.
FAILING = ("refused", "host", "ai_cpu")
#: The kinds of finding, worst first. A call of another engine is a finding only if it waits.
KINDS = ("refused", "host", "AI CPU", "waits", "unknown")

#: Printed with every result.
CAVEAT = "Routes are predicted from CANN's source, not measured on a card."


class Site(NamedTuple):
    """A line of a program."""

    file: str  # as it is shown
    line: int
    path: str  # where the file is
    installed_as: str | None = None  # its path from an entry of sys.path that is not the user's

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Finding(NamedTuple):
    """Calls that are slow, refused, unknown or waiting, and differ in nothing else."""

    op: str
    dtype: str
    engine: str
    waits: bool
    site: Site | None
    caller: Site | None  # the user's nearest line, if `site` is inside a library
    test: str | None
    reason: str
    advice: str | None

    @property
    def kind(self) -> str:
        is_only_a_wait = self.waits and self.engine not in (*FAILING, "unknown")
        return "waits" if is_only_a_wait else ENGINES[self.engine]

    @property
    def rank(self) -> tuple[int, bool]:
        """Worst first. A copy that the program asked for is the least surprising wait."""
        is_copy = self.engine == "transfer" and self.op != "aten::_local_scalar_dense"
        return KINDS.index(self.kind), is_copy

    @property
    def fails(self) -> bool:
        return self.engine in FAILING

    @property
    def identity(self) -> tuple[Hashable, ...]:
        """What a reader would call one finding, whichever test or caller reached it."""
        return self.op, self.dtype, self.engine, self.waits, str(self.site)


class Group(NamedTuple):
    """Findings that are shown as one."""

    finding: Finding  # the commonest
    calls: int
    callers: list[Site]
    tests: list[str]


@dataclasses.dataclass
class Results:
    """All that the processes of one command recorded."""

    soc: str
    calls: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    findings: collections.Counter[Finding] = dataclasses.field(default_factory=collections.Counter)
    losses: list[str] = dataclasses.field(default_factory=list)  # a sentence for each

    @property
    def lost_failures(self) -> int:
        """Slow or refused calls that were counted, but whose findings could not be written."""
        known = sum(count for finding, count in self.findings.items() if finding.fails)
        return sum(self.calls[engine] for engine in FAILING) - known

    def groups(self, key: Callable[[Finding], Hashable] = lambda f: f.identity) -> list[Group]:
        """Worst first and then commonest first, whatever order the processes ran in."""
        members = collections.defaultdict(list)
        for finding in sorted(self.findings, key=lambda f: (-self.findings[f], repr(f))):
            members[key(finding)].append(finding)
        groups = (
            Group(
                alike[0],
                sum(self.findings[finding] for finding in alike),
                _distinct(finding.caller for finding in alike),
                _distinct(finding.test for finding in alike),
            )
            for alike in members.values()
        )
        return sorted(groups, key=lambda g: (*g.finding.rank, -g.calls, *position(g.finding)))


def without_installation(file: str) -> str:
    """A path in a virtual environment, as it would be written in any other."""
    return re.sub(r".*\b(site|dist)-packages/", "", file)


def position(finding: Finding) -> tuple[str, int]:
    """Sorts findings by file and line."""
    return (finding.site.file, finding.site.line) if finding.site else ("", 0)


def _distinct(values: Iterable[Value | None]) -> list[Value]:
    return [value for value in dict.fromkeys(values) if value is not None]
