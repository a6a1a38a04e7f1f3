"""Finds stop strings in text that comes in pieces."""


class Stops:
    """Holds back whatever could still become a stop string."""

    def __init__(self, strings: list[str]) -> None:
        self.matched: str | None = None
        self.armed = True
        self._strings = [stop for stop in strings if stop]
        self._held = ""

    def feed(self, text: str, *, last: bool = False) -> str:
        """The text that is now certain. Once `matched` is set, there is no more."""
        if self.matched:
            return ""
        if not self.armed:
            return text
        text = self._held + text
        if found := [stop for stop in self._strings if stop in text]:
            # The first to be complete, so that it does not matter where the pieces were cut.
            self.matched = min(found, key=lambda stop: (text.find(stop) + len(stop), -len(stop)))
            return text[: text.find(self.matched)]
        cut = len(text) if last else possible_start(text, self._strings)
        self._held = text[cut:]
        return text[:cut]


def possible_start(text: str, strings: list[str]) -> int:
    """The first place from which the rest of a text is the beginning of one of the strings."""
    longest = max(map(len, strings), default=0)
    for start in range(max(len(text) - longest, 0), len(text)):
        if any(string.startswith(text[start:]) for string in strings):
            return start
    return len(text)
