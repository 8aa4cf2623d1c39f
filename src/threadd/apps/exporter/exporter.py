"""The table of export formats, and the class that runs them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import threadd
from threadd import v1
from threadd.apps.exporter import kodelet, markdown, native, ore, requests
from threadd.apps.exporter.source import Source
from threadd.formats import messages
from threadd.formats.files import archive

if TYPE_CHECKING:  # It needs an extra.
    from threadd.apps.secrets import Masker

ARCHIVE = archive.NAME


class Format(NamedTuple):
    write: Callable[[Source], Iterator[bytes]]
    suffix: Callable[[Source], str] = lambda _: ".json"


_FORMATS = {
    "native": Format(native.write, native.suffix),
    **{name: Format(partial(requests.write, name)) for name in messages.FORMATS},
    "ore": Format(ore.write),
    "ore-tree": Format(ore.write_tree),
    "kodelet": Format(kodelet.write),
    "markdown": Format(markdown.write, lambda _: ".md"),
}
FORMATS = (ARCHIVE, *_FORMATS)


def whole_user(chosen: v1.Filter) -> v1.DumpUserRequest | None:
    """The request for a user's data, if the filter names a user and at most an app besides."""
    given = {field.name: value for field, value in chosen.ListFields()}
    return v1.DumpUserRequest(**given) if given.keys() - {"app"} == {"user"} else None


class Exporter:
    """Exports threads. If a format loses something, `warn` gets the thread's id and the loss."""

    def __init__(self, db: "threadd.Client", warn: Callable[[str, str], None]) -> None:
        self._db, self._warn = db, warn
        # How many damaged threads, and keys of shared state, the archives lack.
        self.damaged = 0
        # If this is set, it masks the secrets in all that is exported.
        self.masker: Masker | None = None

    def archive(
        self,
        chosen: Sequence[str] | v1.DumpUserRequest | None,
        on_thread: Callable[[], None] = lambda: None,
    ) -> Iterator[bytes]:
        """The lines of an archive of these threads, a user's data or, for None, the namespace."""
        request = (
            chosen
            if isinstance(chosen, v1.DumpUserRequest)
            else v1.DumpRequest(thread_ids=chosen, all=chosen is None)
        )

        def entries() -> Iterator[v1.Entry]:
            with self._db.stream(request) as pages:
                for entry in (entry for page in pages for entry in page.entries):
                    if entry.HasField("thread"):
                        on_thread()
                    yield entry
                self.damaged += pages.damaged

        return archive.write(self.masker.archive(entries()) if self.masker else entries())

    def thread(self, thread: v1.Thread, format: str | Format) -> tuple[str, list[bytes]]:
        """The suffix for the thread's file, and the file's pieces."""
        source = Source(self._db, thread, partial(self._warn, thread.id))
        chosen = _FORMATS[format] if isinstance(format, str) else format
        if self.masker:
            self.masker.thread(source.thread, source.turns)
            source.edit_file = self.masker.data
        pieces = list(chosen.write(source))
        if self.masker:  # A format may also draw on state, on Context and on other threads.
            pieces = list(map(self.masker.data, pieces))
        return chosen.suffix(source), pieces
