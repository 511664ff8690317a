"""Laying out reports as plain text."""

import textwrap
from collections.abc import Iterable, Mapping


def section(title: str, lines: Iterable[str]) -> str:
    """A heading over indented lines, or nothing if there are none."""
    body = "\n".join(lines)
    return f"{title}\n{textwrap.indent(body, '  ')}" if body else ""


def columns(rows: Mapping[str, object]) -> list[str]:
    width = max(map(len, rows), default=0)
    return [f"{name:{width}}  {value}" for name, value in rows.items()]


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip()}"
