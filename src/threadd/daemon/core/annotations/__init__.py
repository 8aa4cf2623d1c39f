"""Annotations: named JSON values that a thread keeps about its turns."""

from threadd.daemon.core.annotations.rows import (
    assign,
    attach,
    drop_after,
    drop_all,
    each,
    has_term,
    inherit,
    of_turn,
    term_key,
)
from threadd.daemon.core.annotations.terms import (
    Annotation,
    check_size,
    checked,
    filter_terms,
    terms_of,
)
