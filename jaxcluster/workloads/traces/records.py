"""A JSON file as a list of records."""

import itertools
import json
import re
from typing import Any

from jaxcluster.workloads.traces.header import key
from jaxcluster.workloads.traces.source import Source

MAX_CHARACTERS = 250_000_000
_OPENING = re.compile(r'\s*(\[\s*([\[{\]]|$)|\{\s*(["}]|$))')
_SPACE = re.compile(r"\s*")


def find_json(source: Source) -> int | None:
    """The index of the line at which JSON begins. Only a title may come before it."""
    for at, line in itertools.islice(((at, line) for at, line in enumerate(source.lines) if line.strip()), 5):
        if _OPENING.match(line):
            return at
        if len(re.findall(r"[,;|\t]", line[:1000])) > 1:
            break
    return None


def read_records(source: Source) -> list[Any]:
    """The entries of an array, or of JSON lines. Keys are as `header.key` gives them, and numbers stay text."""
    if sum(map(len, source.lines)) > MAX_CHARACTERS:
        raise source.error(f"is too large: the limit for JSON is {MAX_CHARACTERS / 1e6:g} MB; give a shorter period")
    start = find_json(source) or 0
    text = "\n" * start + "".join(source.lines[start:]).rstrip().removesuffix("```")
    decoder = json.JSONDecoder(
        object_pairs_hook=lambda pairs: {key(name): value for name, value in pairs},
        parse_float=str,
        parse_int=str,
        parse_constant=str,
        strict=False,
    )
    records, at = [], 0
    try:
        while (space := _SPACE.match(text, at)) and space.end() < len(text):
            value, at = decoder.raw_decode(text, space.end())
            records += value if isinstance(value, list) else [value]
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise source.error(
            f"is not valid JSON at {place} ({error.msg.lower()}); it may be cut off or edited"
        ) from error
    except RecursionError as error:
        raise source.error("is JSON that is nested too deeply to be a list of records") from error
    return records


def text_of(record: Any, name: str) -> str:
    """A record's value as a table's cell."""
    value = record.get(name) if isinstance(record, dict) else None
    return value if isinstance(value, str) else "" if value is None else f"<{type(value).__name__}>"
