"""Fuzzes the file readers, which may report any input but must never raise.

pip install atheris
python scripts/fuzz_import.py "$(mktemp -d)" tests/samples -max_total_time=120
"""

import io
import json
import random
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import atheris

with atheris.instrument_imports(include=["threadd.formats", "threadd.common.jsontext"]):
    from threadd.formats import files


def read(data: bytes) -> None:
    for format in (None, sorted(files.FORMATS)[len(data) % len(files.FORMATS)]):
        items = files.split(io.BufferedReader(io.BytesIO(data)))
        with suppress(files.UnknownFormat):
            for result in files.read(items, files.Origin(), format):
                if isinstance(result, files.Conversation):
                    ids = [turn.id for turn in result.turns]
                    assert len(set(ids) - {""}) == len(ids), "turn ids must be unique"


def mutate(data: bytes, max_size: int, seed: int) -> bytes:
    """Mostly change a JSON value or key, because random changes to bytes seldom parse."""
    choose = random.Random(seed).choice
    items = files.split(io.BufferedReader(io.BytesIO(data)))
    records = [item.value for item in items if not isinstance(item, files.Problem)]
    if not records or seed % 4 == 0:
        return bytes(atheris.Mutate(data, max_size))
    places = list(_places(records))
    (holder, key), (other, other_key) = choose(places), choose(places)
    text = atheris.Mutate(json.dumps(holder[key], default=float).encode()[1:-1] or b"a", 40)
    odd: list[Any] = [None, "", "\ud83d", -1, 1.5, 10**30, True, [], {}, [None]]
    odd.append(text.decode("latin-1"))
    copy = json.loads(json.dumps(other[other_key], default=float))
    value = copy if seed % 3 == 0 else choose(odd)
    if isinstance(holder, dict) and seed % 5 == 0:
        key = choose([str(other_key), "\ud83d", text.decode("latin-1")])
    holder[key] = value
    return "".join(json.dumps(r, default=float) + "\n" for r in records).encode()[:max_size]


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(child, dict | list):
            yield from _places(child)


if __name__ == "__main__":
    atheris.Setup(sys.argv, read, custom_mutator=mutate)
    atheris.Fuzz()
