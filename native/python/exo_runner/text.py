"""Turns an answer's bytes into text that is safe to release."""

import codecs


class TextStream:
    """Holds back half a character, and whatever could still become a stop string."""

    def __init__(self, stop_strings: list[str]) -> None:
        self.matched: str | None = None
        self._stop_strings = [stop for stop in stop_strings if stop]
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = ""

    def feed(self, data: bytes, *, last: bool = False) -> str:
        """The text that `data` releases. Once `matched` is set, the stream is over."""
        text = self._held + self._decoder.decode(data, last)
        found = [(text.find(stop), stop) for stop in self._stop_strings if stop in text]
        if found:
            cut, self.matched = min(found)
        else:
            cut = len(text) if last else self._earliest_possible_stop(text)
        self._held = text[cut:]
        return text[:cut]

    def _earliest_possible_stop(self, text: str) -> int:
        for start in range(len(text)):
            if any(stop.startswith(text[start:]) for stop in self._stop_strings):
                return start
        return len(text)
