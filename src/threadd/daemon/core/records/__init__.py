"""Records: an owner's opaque values under ordered keys."""

from threadd.daemon.core.records.rows import (
    KEY_BYTES,
    abandon,
    bounds,
    check_key,
    clear,
    copy,
    describe,
    drop,
    expire,
    expired,
    live,
    replace,
    scan,
)
