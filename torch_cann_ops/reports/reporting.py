"""``run``'s part before and after its command: the options, the files and the verdict."""

import argparse
import contextlib
import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import journal, page, stored, summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--report",
        action="append",
        default=[],
        metavar="FILE",
        help="write every finding to a .html or .json file; may be repeated",
    )
    add("--strict", action="store_true", help="exit with 1 if a call is slow or refused")
    add("--baseline", metavar="FILE", help="an earlier JSON report, whose findings do not fail")


class Reporter:
    def __init__(
        self, soc: str, reports: Sequence[str], baseline: str | None, strict: bool
    ) -> None:
        """Raises a ``ValueError`` for a file that will not do, so that no long run is wasted."""
        self._soc, self._reports, self._strict = soc, reports, strict
        self._baseline = () if baseline is None else stored.Baseline(baseline, soc)
        for name in reports:
            if _suffix(name) not in (".html", ".json"):
                raise ValueError(f"the report {name} must have a name that ends in .html or .json")
            with _draft_of(name):
                pass

    @contextlib.contextmanager
    def recording(self, environment: dict[str, str]) -> Iterator[dict[str, str]]:
        """The environment under which a command's calls are recorded, for :meth:`finish`."""
        # A test that runs `run` is no test of the command's.
        variables = {k: v for k, v in environment.items() if k != "PYTEST_CURRENT_TEST"}
        with tempfile.TemporaryDirectory(prefix="cann-run-", ignore_cleanup_errors=True) as folder:
            yield variables | journal.Destination(folder, os.getcwd()).variables()
            self._results = journal.collect(folder, self._soc)

    def finish(self) -> bool:
        """Write the reports and print the summary. False if ``run`` must fail."""
        results = self._results
        accepted = {finding for finding in results.findings if finding in self._baseline}
        problems = []
        for name in self._reports:
            is_json = _suffix(name) == ".json"
            try:
                _replace(
                    name, stored.render(results) if is_json else page.render(results, accepted)
                )
            except ValueError as error:
                problems.append(f"torch_cann_ops: {error}")
        with contextlib.suppress(OSError):  # The terminal or the pipe may have gone.
            text = summary.render(results, accepted, self._strict)
            print("", text, *problems, sep="\n", file=sys.stderr, flush=True)
        has_failures = any(f.fails and f not in accepted for f in results.findings)
        return not (problems or (self._strict and (has_failures or results.lost_failures)))


def _suffix(name: str) -> str:
    return Path(name).suffix.lower()


def _replace(name: str, text: str) -> None:
    """Whole, or not at all."""
    with _draft_of(name) as (draft, target):
        draft.write_bytes(text.encode(errors="backslashreplace"))
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextlib.contextmanager
def _draft_of(name: str) -> Iterator[tuple[Path, Path]]:
    """A new file that can take a report's place, and that place."""
    target = Path(os.path.realpath(name))
    draft = target.with_name(f".report-{os.urandom(8).hex()}.tmp")
    try:
        if target.exists() and not target.is_file():
            raise OSError(errno.EINVAL, "It is a directory" if target.is_dir() else "It is no file")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, "It is read-only")
        draft.touch(exist_ok=False)
        try:
            yield draft, target
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ValueError(f"the report {name} cannot be written: {error.strerror}") from None
