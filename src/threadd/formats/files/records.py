"""Splits a file into JSON records, however it was saved, holding one at a time.

A file is any run of JSON values: one a line, or indented over many. An array gives its elements.
Streaming parsers give neither a value's own text nor its line, cannot go on after a fault, and
damage lone surrogates, so this moves a window along the text and lets `decode_at` do the parsing.
"""

import io
import re
from collections.abc import Callable, Iterator
from typing import Any

from threadd.common import jsontext
from threadd.common.limits import Limits
from threadd.formats.files.model import OUT_OF_MEMORY, Item, Problem, Record, too_large

WINDOW = 1 << 20
# A fault this close to the window's end may be a token that the window cut, such as `\ud83d\ude`.
_LONGEST_TOKEN = 16
_MAX_INDENT = 64
_BLANK = re.compile(r"[ \t\n\ufeff]*")
_BETWEEN_ELEMENTS = re.compile(r"[ \t\n,]*")
_NULS = re.compile(r"\0*")
_REST_OF_LINE = re.compile(r"[^\n]*")
_UNINDENTED = re.compile(r"[^\s}\]]")
_ANY_LINE = re.compile("")
_OUTSIDE_STRINGS = re.compile(r'[^"\[\]{}\n]*')
_INSIDE_A_STRING = re.compile(r'[^"\\\n]*')
_TOO_DEEP = f"the JSON is nested more than {Limits.max_json_depth} deep"


class _Unreadable(Exception):
    """The text at the scanner's place is no JSON value."""


class _TooLarge(_Unreadable):
    """The value at the scanner's place may be sound, but cannot be held."""


def split(
    stream: "io.BufferedReader[Any]", is_message: Callable[[Any], bool], max_bytes: int
) -> Iterator[Item]:
    """The records of a stream. An array that starts with a message is one record."""
    start = stream.peek(4)[:4]
    encoding = jsontext.detect_encoding(start) if any(start) else "utf-8"
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    return _Scanner(io.TextIOWrapper(stream, encoding, errors), is_message, max_bytes).items()


def elements_as_written(line: bytes, key: str, elements: list[Any] | None) -> Iterator[bytes]:
    """The text of each element of a record's array, for a record that is all on one line."""
    if b"\n" in line:
        return
    text = line.decode()
    found = re.search(rf'^\[|"{key}"\s*:\s*\[', text)
    at = found.end() if found else 0
    for element in elements or ():
        start = _BETWEEN_ELEMENTS.match(text, at).end()  # type: ignore[union-attr]
        try:
            value, at = jsontext.decode_at(text, start)
        except ValueError:
            return
        # A mismatch means that the search found a nested array with the same key.
        if not (text.startswith("[") or jsontext.equal(value, element)):
            return
        yield text[start:at].encode()


class _Scanner:
    def __init__(
        self, file: io.TextIOBase, is_message: Callable[[Any], bool], max_bytes: int
    ) -> None:
        self._file = file
        self._max_bytes = max_bytes
        self._is_message = is_message
        self._text = ""
        self._at = 0
        self._line = 1
        self._ended = False
        # Whether the last record took one line, as in JSON Lines.
        self._is_lines = False

    def items(self) -> Iterator[Item]:
        while self._skip(_BLANK):
            if self._text[self._at] == "\0":
                # The next record often follows on the same line.
                self._skip(_NULS)
                yield Problem(
                    self._line, "NUL bytes, as a crash leaves, stand in place of a record"
                )
            elif self._text[self._at] == "[" and self._holds_records():
                yield from self._elements()
            else:
                yield self._whole()

    def _whole(self) -> Item:
        line = self._line
        try:
            item = self._take()
        except _TooLarge as fault:
            return Problem(line, self._give_up(str(fault)).cause)
        except _Unreadable as fault:
            return self._give_up(str(fault))
        self._is_lines = self._line == line
        return item

    def _holds_records(self) -> bool:
        """Whether the array that starts here is more than one conversation's messages."""
        try:
            return not self._is_message(self._decode(offset=1)[0])
        except _Unreadable:
            return not self._is_lines

    def _elements(self) -> Iterator[Item]:
        opened = self._line
        self._advance(self._at + 1)
        while self._skip(_BETWEEN_ELEMENTS):
            if self._text[self._at] == "]":
                self._advance(self._at + 1)
                return
            line = self._line
            before = self._text[max(0, self._at - _MAX_INDENT) : self._at]
            try:
                yield self._take()
            except _Unreadable as fault:
                if line == opened and isinstance(fault, _TooLarge) and self._skip_value():
                    yield Problem(line, str(fault))
                    continue
                if line == opened:
                    problem = self._give_up(f"{fault}; the rest of this array is left out")
                    yield Problem(line, problem.cause)
                    return
                # The next element is the next line that opens one at the same depth.
                margin = re.escape(before.rpartition("\n")[2])
                self._skip_to_line(re.compile(margin + r"[{\[]|\]"))
                yield self._skipped(line, str(fault))
                if self._at == len(self._text):
                    return
        yield Problem(self._line, "the file is cut short: its array never closes")

    def _give_up(self, cause: str) -> Problem:
        """Pass over the broken value that starts here."""
        line = self._line
        self._skip_to_line(_ANY_LINE if self._is_lines else _UNINDENTED)
        if self._line == line:
            return Problem(line, cause, unfinished=True)
        return self._skipped(line, cause)

    def _skipped(self, line: int, cause: str) -> Problem:
        last = self._line - 1
        return Problem(line, f"{cause}; skipped through line {last}" if last > line else cause)

    def _take(self) -> Item:
        line = self._line
        value, end = self._decode()
        text = self._text[self._at : end]
        self._advance(end)
        if jsontext.is_deeper(text, value, Limits.max_json_depth):
            return Problem(line, _TOO_DEEP)
        try:
            data = text.encode()
        except UnicodeEncodeError as error:
            line += text.count("\n", 0, error.start)
            return Problem(line, "the text is not UTF-8; save the file as UTF-8 or UTF-16")
        if len(data) > self._max_bytes:
            return Problem(line, too_large(self._max_bytes))
        return Record(line, value, data)

    def _decode(self, offset: int = 0) -> tuple[Any, int]:
        """Parse the next value and return it with its end, without advancing."""
        try:
            return self._parse(offset)
        except MemoryError:
            raise _TooLarge(OUT_OF_MEMORY) from None

    def _parse(self, offset: int) -> tuple[Any, int]:
        while True:
            try:
                value, end = jsontext.decode_at(self._text, self._at + offset)
            except jsontext.DecodeError as error:
                left = len(self._text) - error.pos
                is_open = error.msg.startswith("Unterminated")
                if (is_open or left < _LONGEST_TOKEN) and self._widen():
                    continue
                if is_open or not self._text[error.pos :].strip():
                    raise _Unreadable("the JSON is cut short") from None
                raise _Unreadable(self._describe(error)) from None
            except RecursionError:
                raise _Unreadable(_TOO_DEEP) from None
            except (ValueError, ArithmeticError):
                raise _Unreadable("the JSON holds a number that is too large") from None
            if len(self._text) - end >= _LONGEST_TOKEN or not self._widen():
                return value, end

    def _describe(self, error: jsontext.DecodeError) -> str:
        what = error.msg.partition(" %r")[0].removesuffix(" at")
        found = ascii(self._text[error.pos : error.pos + 12].partition("\n")[0] or "\n")
        below = self._text.count("\n", self._at, error.pos)
        where = f" on line {self._line + below}" if below else ""
        return f"not valid JSON: {what[0].lower()}{what[1:]} at {found}{where}"

    def _skip(self, pattern: re.Pattern[str]) -> bool:
        """Pass over a run of characters. False if the file ends with it."""
        while True:
            if run := pattern.match(self._text, self._at):
                self._advance(run.end())
            if self._at < len(self._text):
                return True
            if not self._widen():
                return False

    def _skip_value(self) -> bool:
        """Pass over a string, array or object without holding it. False if its line ends first."""
        depth, in_string = 0, False
        while self._skip(_INSIDE_A_STRING if in_string else _OUTSIDE_STRINGS):
            if (mark := self._text[self._at]) == "\n":
                break
            self._at += 1
            if mark == "\\" and (self._at < len(self._text) or self._widen()):
                self._advance(self._at + 1)
            in_string ^= mark == '"'
            depth += (mark in "[{") - (mark in "]}")
            if not (depth or in_string):
                return True
        return False

    def _skip_to_line(self, start: re.Pattern[str]) -> None:
        while self._skip(_REST_OF_LINE):
            self._advance(self._at + 1)
            while len(self._text) - self._at <= _MAX_INDENT and self._widen():
                pass
            if start.match(self._text, self._at):
                return

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _widen(self) -> bool:
        """Read on, at least doubling what is ahead so that a large value is parsed few times."""
        ahead = len(self._text) - self._at
        if ahead > self._max_bytes + _MAX_INDENT:
            raise _TooLarge(too_large(self._max_bytes))
        wanted = max(WINDOW, min(ahead, self._max_bytes - ahead))
        # Never read past the first end of file, or a growing file would resume in mid-line.
        more = "" if self._ended else self._file.read(wanted)
        self._ended = not more
        if more:
            dropped = max(0, self._at - _MAX_INDENT)
            self._text = self._text[dropped:] + more
            self._at -= dropped
        return bool(more)
