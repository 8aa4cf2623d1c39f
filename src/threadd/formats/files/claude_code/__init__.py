"""Claude Code's transcripts: one record a line, with Anthropic messages among events."""

from threadd.formats.files.claude_code.branch import LiveBranch
from threadd.formats.files.claude_code.description import Description
from threadd.formats.files.claude_code.lines import NAME, forked_from, reply_id, to_turn
from threadd.formats.files.claude_code.session import FORMAT, subagent_id

__all__ = [
    "FORMAT",
    "NAME",
    "Description",
    "LiveBranch",
    "forked_from",
    "reply_id",
    "subagent_id",
    "to_turn",
]
