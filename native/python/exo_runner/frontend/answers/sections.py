"""Cuts an answer into sections at its markers, wherever the boundaries of its tokens fall."""

import re
from collections.abc import Iterator
from enum import Enum, auto

from .formats import HARMONY, CallFormat
from .reasoning_format import HEADER_END, ReasoningFormat
from .stops import possible_start


class Section(Enum):
    OPENING = auto()  # Nothing but white space yet, so reasoning may still begin.
    HEADER = auto()
    REASONING = auto()
    TEXT = auto()
    CALLS = auto()


class Piece(Enum):
    MARKER = auto()
    REASONING = auto()
    TEXT = auto()
    BLOCK = auto()  # All that stands between the opener and the closer of some calls.
    CUT_BLOCK = auto()  # The same, but the answer ended before it did.


Pieces = Iterator[tuple[Piece, str]]


class Sections:
    def __init__(
        self,
        reasoning_format: ReasoningFormat | None,
        calls: CallFormat | None,
        *,
        reasoning: bool,
        calls_in_text: bool = True,
    ) -> None:
        """With `reasoning`, the prompt has opened that already."""
        self._reasoning_format = reasoning_format
        self._envelope = reasoning_format.envelope if reasoning_format else None
        self._calls = calls
        self._calls_in_text = calls_in_text
        first = Section.HEADER if self._envelope else Section.OPENING
        self.current = Section.REASONING if reasoning else first
        # Text that may begin a marker, and the header or call block collected so far.
        self._undecided = self._gathered = ""
        # Whether the latest block of calls came without its opener.
        self.bare = False

    @property
    def open_block(self) -> str:
        """What has been written of a block of calls that is not yet closed."""
        return self._gathered if self.current == Section.CALLS else ""

    def feed(self, text: str) -> Pieces:
        self._undecided += text
        while True:
            markers = self._markers()
            place, marker = self._find(markers)
            text, self._undecided = self._undecided[:place], self._undecided[place + len(marker) :]
            section = self.current
            yield from self._take(text)
            if marker:
                yield from self._cross(marker, markers[marker])
            elif self.current == section:
                return

    def settle(self) -> Pieces:
        """Flushes text that was held back as the possible start of a marker."""
        text, self._undecided = self._undecided, ""
        yield from self._take(text)

    def end(self, *, cut_short: bool) -> Pieces:
        yield from self.settle()
        gathered, self._gathered = self._gathered, ""
        if self.current == Section.CALLS and self._calls:
            yield Piece.CUT_BLOCK if cut_short or self._calls.closer else Piece.BLOCK, gathered
        elif self.current == Section.HEADER and not re.search(r"<\||to=", gathered):
            yield Piece.TEXT, gathered  # The model wrote no header at all.

    def _markers(self) -> dict[str, Section]:
        """Those that count in the current section, each with the section that it leads to."""
        reasoning_format, calls, section = self._reasoning_format, self._calls, self.current
        if section == Section.HEADER:
            return {HEADER_END: Section.TEXT}
        markers = {}
        if reasoning_format and self._envelope:
            markers[reasoning_format.closer] = Section.HEADER
        elif reasoning_format and section == Section.REASONING:
            markers[reasoning_format.closer] = Section.OPENING
        elif reasoning_format and section != Section.CALLS:
            markers = dict.fromkeys(reasoning_format.ignored, section)
            if section == Section.OPENING:
                markers[reasoning_format.opener] = Section.REASONING
        if calls and section == Section.CALLS:
            markers[calls.bare.end if self.bare and calls.bare else calls.closer] = Section.TEXT
        elif calls and (section == Section.OPENING or self._may_call_in(section)):
            markers[calls.opener] = Section.CALLS
            if (
                calls.bare
                and self._calls_in_text
                and (calls.bare.end or section == Section.OPENING)
            ):
                markers[calls.bare.start] = Section.CALLS
            if self.bare:  # The model may close what it never opened.
                markers[calls.closer] = section
        markers.pop("", None)
        return markers

    def _may_call_in(self, section: Section) -> bool:
        return section == Section.TEXT and self._calls_in_text

    def _find(self, markers: dict[str, Section]) -> tuple[int, str]:
        """The first marker, or else no marker and the place up to which none can begin."""
        text = self._undecided
        if self.current == Section.OPENING:
            # The first character that begins no marker ends this section.
            blank = len(text) - len(text.lstrip())
            marker = next((each for each in markers if text.startswith(each, blank)), "")
            possible = marker or any(each.startswith(text[blank:]) for each in markers)
            return (blank, marker) if possible else (min(blank + 1, len(text)), "")
        found = [(text.find(marker), marker) for marker in markers if marker in text]
        return min(found, default=(possible_start(text, list(markers)), ""))

    def _take(self, text: str) -> Pieces:
        if self.current in (Section.HEADER, Section.CALLS):
            self._gathered += text
        elif self.current == Section.REASONING:
            yield Piece.REASONING, text
        else:
            if text.strip():
                self.current = Section.TEXT
            yield Piece.TEXT, text

    def _cross(self, marker: str, following: Section) -> Pieces:
        if self.current == Section.HEADER:
            following = self._addressee(self._gathered)
        elif self.current == Section.CALLS and self._calls:
            if self._calls.quotes(self._gathered):
                self._gathered += marker
                return
            yield Piece.BLOCK, self._gathered + (marker if self.bare else "")
            following = following if self._envelope or self._calls_in_text else Section.OPENING
        elif following == Section.CALLS and self._calls:
            self.bare = marker != self._calls.opener
        is_part_of_call = following == Section.CALLS and (
            self.bare or self.current == Section.HEADER
        )
        self._gathered = self._gathered + marker if is_part_of_call else ""
        self.current = following
        yield Piece.MARKER, ""

    def _addressee(self, header: str) -> Section:
        if self._calls is HARMONY and "to=functions." in header:
            return Section.CALLS
        private = "<|channel|>analysis" in header or header.endswith("to=self")
        return Section.REASONING if private else Section.TEXT
