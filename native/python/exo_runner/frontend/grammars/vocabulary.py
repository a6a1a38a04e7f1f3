"""A model's tokens as llguidance sees them.

Each stands for its bytes, markers included, so that a grammar sees an answer just as
its parser does, whichever markers the model has tokens for.
"""

import functools

from llguidance import LLTokenizer, TokenizerWrapper

from exo_runner.frontend.language import Language


@functools.cache
def of(language: Language) -> LLTokenizer:
    return LLTokenizer(TokenizerWrapper(_TokenBytes(language)))


class _TokenBytes:
    """End tokens have no bytes, so no grammar matches them. An extra id serves as EOS."""

    bos_token_id = None

    def __init__(self, language: Language) -> None:
        self._language = language
        self.eos_token_id = language.vocabulary_size
        self.special_token_ids = [self.eos_token_id]
        self.tokens = [*language.all_token_bytes(), b"<end>"]
        for token in language.known_end_tokens:
            self.tokens[token] = b""
        self._of_byte = {data[0]: token for token, data in enumerate(self.tokens) if len(data) == 1}

    def __call__(self, data: bytes) -> list[int]:
        """Where a grammar leaves no choice, the model gets the tokens that it is used to."""
        tokens = self._language.continuation(data.decode(errors="ignore"))
        if self._language.knows(tokens) and b"".join(self.tokens[t] for t in tokens) == data:
            return tokens
        return [self._of_byte[byte] for byte in data if byte in self._of_byte]
