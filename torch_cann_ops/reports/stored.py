"""The JSON report, and an earlier one as a baseline. Later releases must still read format 1."""

import collections
import json
import re
from pathlib import Path
from typing import Any

from ..routing import chips
from .findings import ENGINES, KINDS, Finding, Results, position, without_installation

FORMAT = 1


def render(results: Results) -> str:
    """Counts do not decide the order, so that a change to one moves nothing in a diff."""
    groups = sorted(
        results.groups(lambda finding: (finding.identity, finding.test)),
        key=lambda group: (
            KINDS.index(group.finding.kind),
            position(group.finding),
            group.finding.identity,
            group.finding.test or "",
        ),
    )
    report = {
        "format": FORMAT,
        "soc": results.soc,
        "calls": {name: results.calls[name] for name in sorted(ENGINES) if results.calls[name]},
        "findings": [
            {
                "op": finding.op,
                "dtype": finding.dtype,
                "engine": finding.engine,
                "waits": finding.waits,
                "count": calls,
                "site": finding.site and str(finding.site),
                "test": finding.test,
                "reason": finding.reason,
                "advice": finding.advice,
            }
            for finding, calls, *_ in groups
        ],
    }
    return json.dumps(report, indent=2) + "\n"


class Baseline:
    """The findings of an earlier report, by op, dtype, engine and file."""

    def __init__(self, path: str, soc: str) -> None:
        """Raises a ``ValueError`` that names the file and what is wrong with it."""
        self._files: dict[tuple[str, ...], set[str]] = collections.defaultdict(set)
        try:
            for finding in _findings_in(Path(path).read_bytes(), soc):
                file = re.sub(r":\d+$", "", finding["site"] or "")
                key = finding["op"], finding["dtype"], finding["engine"]
                self._files[key].add(without_installation(file))
        except OSError as error:
            raise ValueError(f"the baseline {path} cannot be read: {error.strerror}") from None
        except ValueError as error:
            raise ValueError(f"the baseline {path} {error}") from None

    def __contains__(self, finding: Finding) -> bool:
        files = self._files.get((finding.op, finding.dtype, finding.engine), set())
        if finding.site is None:
            return "" in files
        # The baseline may name it `src/package/file.py`, and now it is installed somewhere else.
        name = finding.site.installed_as
        has_moved = name is not None and any(f"/{file}".endswith(f"/{name}") for file in files)
        return has_moved or without_installation(finding.site.file) in files


def _findings_in(content: bytes, soc: str) -> list[dict[str, Any]]:
    try:
        report = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"is damaged, or is not JSON: {error}") from None
    version = report.get("format") if isinstance(report, dict) else None
    if type(version) not in (int, float) or version is None or version < FORMAT:
        raise ValueError(f'is not a report of `run`: it does not have "format": {FORMAT}')
    if version > FORMAT:
        raise ValueError(
            f"has format {version}, and this release reads only format {FORMAT}. "
            "Upgrade torch_cann_ops, or make the baseline again"
        )
    _require(report, "the report", {"soc": str, "findings": list})
    if report["soc"] != soc and chips.find(report["soc"]) != chips.reported(soc):
        raise ValueError(f"is for the chip {report['soc']}, but this run is for {soc}")
    findings: list[dict[str, Any]] = report["findings"]
    for number, finding in enumerate(findings, 1):
        fields = {"op": str, "dtype": str, "engine": str, "site": str | None}
        _require(finding, f"finding {number}", fields)
        if finding["engine"] not in ENGINES:
            raise ValueError(f"is damaged: finding {number} has the engine {finding['engine']!r}")
    return findings


def _require(value: Any, name: str, fields: dict[str, Any]) -> None:
    for field, kind in fields.items():
        if not isinstance(value, dict) or field not in value:
            raise ValueError(f'is damaged: {name} has no "{field}"')
        if not isinstance(value[field], kind):
            raise ValueError(f'is damaged: the "{field}" of {name} is {value[field]!r:.40}')
