"""Artifacts: immutable files, stored once, and the references to them."""

from threadd.daemon.core.artifacts.catalog import (
    by_short_code,
    check_short_code,
    existing,
    find_by_name,
    id_of,
    load,
    not_found,
    parse_id,
    reach,
    references_to,
    register,
    stop_using,
    stop_using_in_turn,
    use,
    use_in_turn,
)
