"""The sessions of Hermes Agent: a row for the session, and rows like OpenAI's messages.

An export has the messages among the session's columns. `hermes_database` gives the same records.
"""

from typing import Any

from threadd import v1
from threadd.formats import messages
from threadd.formats.files import logs, values
from threadd.formats.files.model import Conversation, DocumentFormat, Origin
from threadd.formats.files.tools import common
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json

NAME = "hermes"

# This prefix marks content that is a list of blocks, in a column of text.
_ENCODED = "\0json:"
_SUMMARIES = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]")
_ROLES = ("system", "user", "assistant", "tool")


def recognizes(record: Any) -> bool:
    if not isinstance(record, dict) or not isinstance(record.get("messages"), list):
        return False
    return {"id", "source", "started_at"} <= _session(record).keys()


def read(record: Any, origin: Origin) -> Conversation:
    session = _session(record := fields.as_object(record))
    rows = values.each(record, "messages", lambda row: (_to_turn(row), row))
    # Hermes may delete the rows and insert them again, so their ids name nothing for good.
    values.chain((turn, _identity(row)) for turn, row in rows)
    settings = common.decoded(session.get("model_config"), "model_config")
    parent = values.label(session, "parent_session_id")
    is_subagent = (
        bool(values.label(settings, "_delegate_from")) or session.get("source") == "subagent"
    )
    model, provider = values.label(session, "model"), values.label(session, "billing_provider")
    for turn, _ in rows:
        if turn.role == "assistant":
            turn.model, turn.provider = model, provider
    return Conversation(
        NAME,
        common.with_rewinds(([turn], row.get("active") not in (0, False)) for turn, row in rows),
        id=values.label(session, "id"),
        fields=values.thread_fields(
            title=values.label(session, "title"),
            cwd=values.label(session, "cwd"),
            provider=provider,
            model=model,
            archived=bool(session.get("archived")),
            tags=[NAME],
            metadata=common.metadata(
                parent_thread=parent if is_subagent else "",
                git_branch=values.label(session, "git_branch"),
            ),
        ),
        rest=record | {"messages": []},
        created=values.time(session, "started_at"),
        usage=_usage(session),
        # A branch, or the session in which a compressed one goes on.
        lineage=v1.Lineage(source_id=parent) if parent and not is_subagent else None,
        unread={common.UNKNOWN_ROLE for turn, row in rows if _is_unknown(turn, row)},
        is_log=True,
        drops_undone=True,
    )


def _session(record: Json) -> Json:
    return record["session"] if isinstance(record.get("session"), dict) else record


def _is_unknown(turn: v1.Turn, row: Json) -> bool:
    return turn.role == "event" and values.kind(row, "role") != "session_meta"


def _identity(row: Json) -> list[Any]:
    calls = common.decoded(row.get("tool_calls"), "tool_calls")
    # A database and its export spell a time in different ways, so only its seconds count.
    seconds = values.time(row, "timestamp") // 10**9
    return [values.kind(row, "role"), _content(row), calls or None, seconds]


def _content(row: Json) -> Any:
    content = row.get("content")
    if isinstance(content, str) and content.startswith(_ENCODED):
        content = common.decoded(content.removeprefix(_ENCODED), "content")
    # A tool's result with images is an object around its blocks.
    return content.get("content") if isinstance(content, dict) else content


def _to_turn(row: Json) -> v1.Turn:
    turn = v1.Turn(role="event")
    if (role := values.kind(row, "role")) in _ROLES:
        calls = {"tool_calls": common.decoded(row.get("tool_calls"), "tool_calls") or None}
        message = {
            "role": role,
            "content": _content(row),
            "name": row.get("tool_name") if role == "tool" else None,
            "tool_call_id": row.get("tool_call_id"),
            "reasoning": values.label(row, "reasoning_content", "reasoning"),
            "tool_calls": [_call(call) for call, _ in fields.children(calls, "tool_calls")],
        }
        turn = messages.to_turn("openai-chat", values.with_plain_types(message))
    turn.injected = role == "user" and any(p.text.startswith(_SUMMARIES) for p in turn.parts[:1])
    values.stamp(turn, values.time(row, "timestamp"))
    return values.keep(turn, NAME, row)


def _call(call: Json) -> Json:
    """Some calls are stored as only a name and arguments."""
    return {"id": values.label(call, "id", "call_id"), "function": call.get("function", call)}


def _usage(session: Json) -> v1.Usage | None:
    """The session's totals. Hermes's own estimate of the cost is no recorded cost."""
    usage = v1.Usage(output_cost=common.cost(session, "actual_cost_usd"))
    for name in logs.COUNTS:
        setattr(usage, name, fields.tokens(session, name, ""))
    return usage if usage.ByteSize() else None


FORMAT = DocumentFormat(NAME, recognizes, read)
