"""Records: an owner's opaque values under ordered keys."""

from threadd.daemon.core.records.rows import (
    KEY_BYTES,
    bounds,
    check_key,
    clear,
    copy,
    describe,
    drop,
    expired,
    live,
    replace,
    scan,
)
