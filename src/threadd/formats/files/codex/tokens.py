"""Turns the running totals of `token_count` lines into what each call cost."""

from threadd import v1
from threadd.formats.files import logs, values
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json


class Tokens:
    def __init__(self, memory: list[int] | None = None) -> None:
        # The last total, by `logs.COUNTS`. It is None before the first.
        self.total = memory
        self._keys: set[str] = set()

    def spent(self, info: Json, is_replay: bool) -> tuple[v1.Usage, str] | None:
        """The usage since the previous line, and a key that each replay of this line has too."""
        if not (total := fields.optional_child(info, "total_token_usage", "payload.info.")):
            return None
        last = fields.optional_child(info, "last_token_usage", "payload.info.")
        now, latest = _counts(total, "total_token_usage"), _counts(last, "last_token_usage")
        key, before = values.digest(now, latest), self.total
        if is_replay and key in self._keys:
            counts = [0] * len(now)
        elif before is None or sum(now) < sum(before):
            # A first total may go on from an earlier file, which has the calls that it covers. And
            # the total starts again when some versions resume a session.
            counts = latest if any(latest) else now
        else:
            counts = [max(0, count - earlier) for count, earlier in zip(now, before, strict=True)]
        self.total = now
        self._keys.add(key)
        spent = v1.Usage(
            **dict(zip(logs.COUNTS, counts, strict=True)),
            context_window=fields.tokens(last, "total_tokens", "payload.info.last_token_usage."),
            max_context_window=fields.tokens(info, "model_context_window", "payload.info."),
        )
        return spent, key if any(counts) else ""


def _counts(usage: Json, name: str) -> list[int]:
    at = f"payload.info.{name}."
    counted = fields.usage(
        prompt=fields.tokens(usage, "input_tokens", at),
        output=fields.tokens(usage, "output_tokens", at),
        cache_read=fields.tokens(usage, "cached_input_tokens", at),
        cache_write=fields.tokens(usage, "cache_write_input_tokens", at),
    )
    return [getattr(counted, name) for name in logs.COUNTS]
