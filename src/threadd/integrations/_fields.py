"""Gives a thread the user, app and ttl that an adapter was told, whoever made the thread."""

from collections.abc import Mapping
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from threadd.integrations._shared import AnyClient, maybe_await


def given(**fields: Any) -> dict[str, Any]:
    """Those of the user, app and ttl that are set."""
    return {name: fields[name] for name in ("user", "app", "ttl") if fields.get(name) is not None}


async def fill_in(
    db: AnyClient, thread_id: str, fields: Mapping[str, Any], updated_at: Timestamp | None = None
) -> None:
    """Set those of the fields that the thread lacks."""
    thread = await maybe_await(db.thread(thread_id, check=False))
    present = {field.name for field, _ in (await maybe_await(thread.info())).proto.ListFields()}
    if lacking := {name: value for name, value in fields.items() if name not in present}:
        await maybe_await(thread.update(updated_at=updated_at, **lacking))
