"""Decides which images to scale and which files to leave out, for a provider's limits.

An attachment is changed only if it must be, and the decisions move in few steps as a thread grows,
since each step costs the provider's cache.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from threadd.common.limits import KIB, MIB
from threadd.daemon.core.context.estimate import Attachment
from threadd.formats.messages.request.attachments import BITMAP_TYPES

_MB = 1_000_000
_NO_LIMIT = 2**62


class Bounds(NamedTuple):
    """The longest side of an image in pixels, and its size in bytes."""

    side: int
    bytes: int


class _Limits(NamedTuple):
    image: Bounds
    images: int
    pages: int
    request_bytes: int
    takes_gif: bool = True
    takes_animation: bool = True
    # With more images than this, none may be larger than `_CROWDED`.
    few_images: int = _NO_LIMIT


_OPENAI = _Limits(Bounds(_NO_LIMIT, 15 * _MB), 500, _NO_LIMIT, 50 * _MB, takes_animation=False)
# Where a provider's limit for an image counts base64, three quarters of it stand here.
_LIMITS = {
    "openai-chat": _OPENAI,
    "openai-responses": _OPENAI,
    "anthropic": _Limits(Bounds(8000, 5 * MIB * 3 // 4), 100, 600, 32 * _MB, few_images=20),
    "gemini": _Limits(Bounds(_NO_LIMIT, 7 * _MB), 3000, 1000, 20 * _MB, takes_gif=False),
}
# What an image that passes a limit by itself is scaled to. No provider looks at more pixels.
_ROOMY = Bounds(3072, 2 * MIB)
# What all images are held to, in turn, while together they pass a limit.
_CROWDED, _PACKED = Bounds(2000, MIB), Bounds(2000, 192 * KIB)
_LEVELS = (_ROOMY, _CROWDED, _PACKED)
# The rest of a request's size is left for its JSON, and for the caller's tool definitions.
_USABLE = 0.95
# When older files must go, enough go to bring the request down to this share of the limits.
_AFTER_DROPPING = 0.75

# A turn's seq, and the index of one of its attachments.
Place = tuple[int, int]


class Plan(NamedTuple):
    # By seq and then in order of index: what to scale an image to, or None to leave a file out.
    changes: dict[int, dict[int, Bounds | None]]
    # Replies before this seq were written when some attachment was sent differently.
    changed_at: int


class _Load:
    """The attachments that are sent, oldest first, and their totals."""

    def __init__(self, limits: _Limits) -> None:
        self.limits = limits
        self.kept: deque[tuple[Place, Attachment]] = deque()
        self.images = self.pages = 0
        self.base64_bytes = dict.fromkeys(_LEVELS, 0)

    def add(self, place: Place, attachment: Attachment) -> None:
        self.kept.append((place, attachment))
        self._count(attachment, 1)

    def drop_oldest(self) -> Place:
        place, attachment = self.kept.popleft()
        self._count(attachment, -1)
        return place

    def fits(self, level: Bounds, room: float, share: float = 1) -> bool:
        return (
            self.images <= self.limits.images * share
            and self.pages <= self.limits.pages * share
            and self.base64_bytes[level] <= max(0, room) * share
        )

    def _count(self, attachment: Attachment, sign: int) -> None:
        self.images += sign * attachment.is_image
        self.pages += sign * attachment.pages
        for level in _LEVELS:
            bounds = _scaled(attachment, level, self.limits)
            self.base64_bytes[level] += sign * _base64((bounds and bounds.bytes) or attachment.size)


def plan(
    turns: Iterable[tuple[int, int, Iterable[Attachment]]], format: str, max_bytes: int
) -> Plan:
    """`turns` has the seq, the bytes of text and the attachments of each, in the order sent."""
    limits = _LIMITS[format]
    most = room = _USABLE * min(limits.request_bytes, max_bytes)
    load, changes = _Load(limits), dict[Place, Bounds | None]()
    level = changed_at = 0
    for seq, text_bytes, attachments in turns:
        room -= text_bytes
        if not (attachments or load.kept):
            continue
        had_any, before = bool(load.kept), (level, load.kept[0] if load.kept else None)
        for index, attachment in enumerate(attachments):
            if attachment.is_carried and _is_hopeless(attachment, limits, most):
                changes[seq, index] = None
            elif attachment.is_carried:
                load.add((seq, index), attachment)
        level = max(level, int(load.images > limits.few_images))
        while level + 1 < len(_LEVELS) and load.base64_bytes[_LEVELS[level]] > room:
            level += 1
        if not load.fits(_LEVELS[level], room):
            while load.kept and not load.fits(
                _LEVELS[level], room, 1 if load.kept[0][0][0] == seq else _AFTER_DROPPING
            ):
                changes[load.drop_oldest()] = None
        if had_any and before != (level, load.kept[0] if load.kept else None):
            changed_at = max(changed_at, seq + 1)
    for place, attachment in load.kept:
        if bounds := _scaled(attachment, _LEVELS[level], limits):
            changes[place] = bounds
    by_turn: dict[int, dict[int, Bounds | None]] = {}
    for seq, index in sorted(changes):
        by_turn.setdefault(seq, {})[index] = changes[seq, index]
    return Plan(by_turn, changed_at)


def _scaled(image: Attachment, level: Bounds, limits: _Limits) -> Bounds | None:
    """What the image is scaled to at this level, if it can be and must be."""
    allowed = limits.image if level is _ROOMY else level
    if not image.width or _is_acceptable(image, allowed, limits):
        return None
    # A copy may be larger than its original, because scaling adds shades.
    return Bounds(level.side, min(level.bytes, max(2 * image.size, _PACKED.bytes)))


def _is_acceptable(image: Attachment, allowed: Bounds, limits: _Limits) -> bool:
    return (
        max(image.width, image.height) <= allowed.side
        and image.size <= allowed.bytes
        and image.media_type not in BITMAP_TYPES
        and (limits.takes_gif or image.media_type != "image/gif")
        and (limits.takes_animation or not image.is_animated)
    )


def _is_hopeless(attachment: Attachment, limits: _Limits, room: float) -> bool:
    """Whether it would pass a limit even alone, and cannot be scaled."""
    if attachment.width:
        return False
    if attachment.is_image and not _is_acceptable(attachment, limits.image, limits):
        return True
    return attachment.pages > limits.pages or _base64(attachment.size) > room


def _base64(size: int) -> int:
    return -(-size // 3) * 4
