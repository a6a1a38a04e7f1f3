"""Parses an answer's bytes into deltas to stream. The result is independent of chunking."""

import codecs
import re

from .calls import CallStream
from .delta import Delta
from .reasoning_format import HEADER_END
from .sections import Piece, Pieces, Section, Sections
from .stops import Stops, possible_start
from .toolbox import Toolbox

# Each candidate costs a parse, which blocks other streams.
_MAX_CALLS_IN_REASONING = 32


class _Spacing:
    """Holds white space back until words follow, since beside a marker it is only layout."""

    def __init__(self, *, trims_start: bool) -> None:
        self.held = ""
        self.begun = False
        self.after_marker = trims_start

    def feed(self, text: str, *, hold: bool) -> str:
        text = self.held + text
        if self.after_marker and not self.begun:
            text = text.lstrip()
        words = text.rstrip()
        if words:
            self.begun, self.after_marker = True, False
        released = words if hold or not self.begun else text
        self.held = text[len(released) :]
        return released


class Parser:
    def __init__(
        self,
        sections: Sections | None,
        stop_strings: list[str],
        toolbox: Toolbox | None = None,
        *,
        single_call: bool = False,
        stream_calls: bool = False,
        trims_start: bool = False,
    ) -> None:
        """Without `sections`, all is text."""
        self._sections = sections
        self._toolbox = toolbox
        self._single_call = single_call
        self._stream_calls = stream_calls
        self._called = False
        self._block = self._new_block()
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._stops = Stops(stop_strings)
        self._reasoning = _Spacing(trims_start=True)
        self._text = _Spacing(trims_start=trims_start)
        # Reasoning from a call's opener on. It is a call if the answer ends there.
        self._possible_calls = ""

    @property
    def reasoning(self) -> bool:
        return self._sections is not None and self._sections.current == Section.REASONING

    @property
    def within_character(self) -> bool:
        return bool(self._decoder.getstate()[0])

    @property
    def stop_string(self) -> str | None:
        return self._stops.matched

    @property
    def over(self) -> bool:
        return self._stops.matched is not None or (self._single_call and self._called)

    def skip(self, beginning: str) -> None:
        """Consumes the client's own start of the answer, without output."""
        if self._sections:
            for piece, text in [*self._sections.feed(beginning), *self._sections.settle()]:
                spacing = self._reasoning if piece == Piece.REASONING else self._text
                spacing.feed(text, hold=False)
                spacing.held = ""

    def feed(self, data: bytes, delta: Delta) -> None:
        self._feed(self._decoder.decode(data), delta)
        written = self._sections.open_block if self._sections and self._stream_calls else ""
        if written and self._block and not self.over and (calls := self._block.preview(written)):
            delta.text += self._stops.feed("", last=True)
            self._block.send(calls, delta)

    def allow_stops(self, *, allowed: bool) -> None:
        self._stops.armed = allowed

    def end(self, delta: Delta, *, cut_short: bool) -> None:
        self._feed(self._decoder.decode(b"", final=True), delta)
        if self._sections:
            self._sort(self._sections.end(cut_short=cut_short), delta)
            if not cut_short:
                self._take_calls_from_reasoning(delta)
            self._release_possible_calls(delta)
        if not self.over:
            trailing = "" if self._text.after_marker else self._text.held
            delta.text += self._stops.feed(trailing, last=True)

    def _feed(self, text: str, delta: Delta) -> None:
        if self._sections:
            self._sort(self._sections.feed(text), delta)
        else:
            delta.text += self._stops.feed(text)

    def _sort(self, pieces: Pieces, delta: Delta) -> None:
        for piece, text in pieces:
            if self.over:
                return
            if piece == Piece.MARKER:
                self._release_possible_calls(delta)
                self._text.after_marker = True
            elif piece == Piece.REASONING:
                self._reason(text, delta)
            elif piece == Piece.TEXT:
                hold = self._toolbox is not None
                delta.text += self._stops.feed(self._text.feed(text, hold=hold))
            elif self._toolbox:
                self._close_block(self._toolbox, text, delta, whole=piece == Piece.BLOCK)

    def _reason(self, text: str, delta: Delta) -> None:
        text = self._possible_calls + text
        opener = self._toolbox.format.opener if self._toolbox else ""
        cut = text.find(opener) if opener and opener in text else possible_start(text, [opener])
        self._possible_calls = text[cut:]
        delta.reasoning += self._reasoning.feed(text[:cut], hold=True)

    def _release_possible_calls(self, delta: Delta) -> None:
        delta.reasoning += self._reasoning.feed(self._possible_calls, hold=True)
        self._possible_calls = ""

    def _take_calls_from_reasoning(self, delta: Delta) -> None:
        """Qwen3.5 may go straight from its reasoning to its calls, and never close the former."""
        if not self._toolbox or not (text := self._possible_calls):
            return
        form = self._toolbox.format
        starts = [found.start() for found in re.finditer(re.escape(form.opener), text)]
        for start in starts[-_MAX_CALLS_IN_REASONING:]:
            parser, rest = (
                Parser(Sections(None, form, reasoning=False), [], self._toolbox),
                Delta(),
            )
            parser.feed(text[start:].encode(), rest)
            parser.end(rest, cut_short=False)
            if rest.calls and not rest.text.strip():
                self._possible_calls = text[:start]
                delta.calls += rest.calls[:1] if self._single_call else rest.calls
                return

    def _new_block(self) -> CallStream | None:
        return CallStream(self._toolbox, single_call=self._single_call) if self._toolbox else None

    def _close_block(self, toolbox: Toolbox, block: str, delta: Delta, *, whole: bool) -> None:
        delta.text += self._stops.feed("", last=True)
        calls, self._block = self._block, self._new_block()
        assert calls
        calls.close(block if whole else None, delta)
        if calls.begun:
            self._called = self._text.after_marker = True
            return
        opener, closer = toolbox.format.opener, toolbox.format.closer if whole else ""
        if self._sections and self._sections.bare:
            written = block
        else:
            written = opener + block + closer if opener else block.partition(HEADER_END)[2]
        delta.text += self._text.feed(written, hold=True)
