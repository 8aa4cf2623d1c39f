"""Makes threads to search, and reads hits."""

from support.turns import turn


def start(db, id, *turns, **fields):
    thread = db.create(id, **fields)
    if turns:
        thread.append(*(turn("user", t) if isinstance(t, str) else t for t in turns))
    return thread


def ids(db, query, **options):
    return [hit.thread.id for hit in db.search(query, **options)]


def seqs(db, query, **options):
    hits = db.search(query, **options)
    return {hit.thread.id: sorted(found.seq for found in hit.turns) for hit in hits}


def recalled(db, question, **options):
    """The thread id and the best turn's seq of each passage."""
    return [(passage.thread.id, passage.seq) for passage in db.recall(question, **options)]
