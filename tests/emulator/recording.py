"""What the emulated card sees of a block, and what `run` would report of it."""

import array
import contextlib
import os
import tempfile
from unittest import mock

from torch_cann_ops.emulator import calls, routes
from torch_cann_ops.reports import journal
from torch_cann_ops.reports.findings import Results


@contextlib.contextmanager
def observed(answer=lambda call: None, tallies=None):
    """The calls that reach the device, shown to `answer` in place of the card's own observer."""
    seen = []
    calls.count_into(tallies or array.array("q"))
    calls.observe(lambda call: seen.append(call) or answer(call))
    try:
        yield seen
    finally:
        routes.watcher.start()


@contextlib.contextmanager
def recorded():
    """Results that are filled in when the block ends."""
    results = Results(routes.watcher.chip.name)
    with tempfile.TemporaryDirectory() as folder:
        with mock.patch.dict(os.environ, journal.Destination(folder, os.getcwd()).variables()):
            routes.watcher.start()
        try:
            yield results
        finally:
            routes.watcher.start()
        vars(results).update(vars(journal.collect(folder, results.soc)))


def lenient():
    """A block that runs what the chip would refuse."""
    return mock.patch.object(routes.watcher, "lenient", True)


def waits_in(results):
    return sum(count for finding, count in results.findings.items() if finding.waits)
