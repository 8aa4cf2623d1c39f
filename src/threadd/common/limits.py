"""Size limits, both fixed and configurable."""

from dataclasses import dataclass, field

from threadd.common.errors import Error, Reason, failure

KIB = 1024
MIB = 1024 * KIB

# Streams come in pages of about this size, so that a stock gRPC client can read them.
PAGE_BYTES = MIB
# A page looks at no more records than this.
PAGE_RECORDS = 1024
# The longest id, name or key.
NAME_BYTES = KIB
REQUEST_ID_BYTES = 128


def _limit(default: int, meaning: str) -> int:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True)
class Limits:
    """The limits that an operator can change, each a flag of `serve` and a key of config.toml."""

    max_turn_bytes: int = _limit(32 * MIB, "Largest turn, as sent.")
    max_request_bytes: int = _limit(64 * MIB, "Largest request or reply.")
    max_request_items: int = _limit(100_000, "Most elements in all of a request's lists and maps.")
    max_artifact_bytes: int = _limit(32 * MIB, "Largest artifact.")
    max_image_pixels: int = _limit(40_000_000, "Most pixels in an image, over all frames.")
    max_json_depth: int = _limit(200, "Deepest nesting of JSON.")
    max_metadata_pairs: int = _limit(256, "Most metadata pairs, tags or annotations on one thing.")
    max_state_value_bytes: int = _limit(MIB, "Largest state value.")
    max_fields_bytes: int = _limit(MIB, "Largest sum of a thread's fields and metadata.")
    max_annotation_bytes: int = _limit(64 * KIB, "Largest sum of a turn's annotations.")
    max_inbox_turns: int = _limit(10_000, "Most turns in a thread's inbox.")
    max_batch_writes: int = _limit(10_000, "Most writes in a Batch.")

    def check(self, limit: str, amount: int, subject: str) -> None:
        """Refuse `subject` if `amount` is past the limit with that name."""
        allowed = getattr(self, limit)
        if amount > allowed:
            raise exceeded(limit, allowed, f"{subject} is too large ({amount:,})")


def exceeded(limit: str, allowed: int, problem: str, **metadata: str) -> Error:
    return failure(
        Reason.LIMIT_EXCEEDED,
        f"{problem}: the limit {limit} is {allowed:,}; use less, or raise it in config.toml",
        limit=limit,
        allowed=str(allowed),
        **metadata,
    )


def check_name(name: str, subject: str, allowed: int = NAME_BYTES) -> None:
    if len(name) * 4 > allowed and len(name.encode()) > allowed:
        raise failure(
            Reason.LIMIT_EXCEEDED,
            f"{subject} is longer than the limit of {allowed:,} bytes; shorten it",
            limit="name_bytes",
            allowed=str(allowed),
        )
