"""Sample files, and ways to read and import them."""

import io
import json
from pathlib import Path

from threadd import v1
from threadd.apps.importer import Importer, Report, find
from threadd.formats import files

SAMPLES = Path(__file__).parents[1] / "samples"
# One for each format, named after it.
SAMPLE = {path.stem: path for path in sorted(SAMPLES.glob("*.json*")) if path.stem in files.FORMATS}
SESSION = "5e551000-0000-4000-8000-000000000001"
ODD = [None, "", "\ud83d", -1, 1.5, 10**30, True, [], {}, [None], {"": {}}, [[]], "user", "a"]


def read(data, format=None, origin=None):
    """The conversations and the problems in a file's bytes, text or JSON value."""
    if not isinstance(data, bytes):
        data = (data if isinstance(data, str) else json.dumps(data)).encode()
    items = files.split(io.BufferedReader(io.BytesIO(data)))
    results = list(files.read(items, origin or files.Origin(), format))
    problems = [result for result in results if isinstance(result, files.Problem)]
    return [result for result in results if isinstance(result, files.Conversation)], problems


def read_one(data, format=None, origin=None):
    [conversation], problems = read(data, format, origin)
    assert problems == []
    return conversation


def sample(format):
    """A sample, parsed: its value, or a list of its lines' values."""
    text = SAMPLE[format].read_text(encoding="utf-8")
    if SAMPLE[format].suffix == ".json":
        return json.loads(text)
    return [json.loads(line) for line in text.splitlines()]


def places(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(child, dict | list):
            yield from places(child)


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def chat(*texts, **fields):
    """A conversation in which the user and the assistant take turns."""
    roles = ("user", "assistant")
    return {
        "messages": [{"role": roles[n % 2], "content": t} for n, t in enumerate(texts)]
    } | fields


def said(turns):
    return [(turn.role, "|".join(part.text for part in turn.parts if part.text)) for turn in turns]


def run_import(db, *paths, **options):
    """The report of an import, with its `notices`."""
    notices = []
    report = Report(notices.append)
    Importer(db, report, **options).run(find(map(str, paths), notices.append))
    report.notices = notices
    return report


def counts(report):
    """Threads added, updated and unchanged, then turns added, of an import that skipped nothing."""
    assert report.skipped == 0, report.notices
    return report.added, report.updated, report.unchanged, report.turns_added


def threads(db):
    return {t.id: t for page in db.stream(v1.ListRequest()) for t in page.threads}


def turns(db, thread_id):
    return [t for page in db.stream(v1.ReadRequest(thread_id=thread_id)) for t in page.turns]


def texts(db, thread_id):
    return [text for _, text in said(turns(db, thread_id)) if text]


def all_texts(db):
    return sorted(texts(db, thread_id) for thread_id in threads(db))
