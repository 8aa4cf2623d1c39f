"""State: JSON values by key, of a thread, a user, an app or the namespace."""

from threadd.daemon.core.state.values import (
    APP,
    TEMP,
    USER,
    apply,
    at,
    checked,
    get,
    get_state,
    mark,
    marked,
    report,
    set_state,
)
