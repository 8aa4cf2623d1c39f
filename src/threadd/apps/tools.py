"""Names the tools that histories come from. The importer puts a thread's tool in a tag."""

from collections.abc import Collection


def names() -> Collection[str]:
    # The readers of files are slow to load, and most commands need none.
    from threadd.formats.files import FORMATS

    return FORMATS.keys()
