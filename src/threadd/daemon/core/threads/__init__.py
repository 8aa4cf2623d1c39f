"""Threads: their rows and indexes, and the calls that create, list, fork and delete them."""

from threadd.daemon.core.threads.rows import (
    FINGERPRINT_BYTES,
    INDEXED_FIELDS,
    by_uid,
    check_head,
    describe,
    find,
    head,
    head_of,
    indexed,
    keep_alive,
    load,
    load_by_id_or_fingerprint,
    not_found,
    order_keys,
    place,
    reindex,
    save,
    term_keys,
    terms,
    touch,
)
