"""Log probabilities, of an answer's tokens and of a prompt's."""

from collections.abc import Callable

import numpy as np

from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.messages import Logprob, Prompt
from exo_runner.protocol.sampling import Scores

from . import sampling
from .language import Language

# JSON has no infinity. This is what OpenAI's API reports instead.
_MIN_LOGPROB = -9999.0
# A prompt's tokens and their alternatives travel in one message.
_MAX_ECHOED = 1 << 18


def of(token: int, scores: Scores, top: int, token_bytes: Callable[[int], bytes]) -> Logprob:
    logprobs = sampling.log_softmax(scores)

    def entry(token: int, others: list[Logprob] | None = None) -> Logprob:
        return Logprob(token_bytes(token), float(np.fmax(logprobs[token], _MIN_LOGPROB)), others)

    likeliest = sampling.most_likely(logprobs, top).tolist() if top > 0 else []
    return entry(token, [entry(other) for other in likeliest])


class Echo:
    """A prompt's own tokens. Nothing comes before the first, so it has no probability."""

    def __init__(self, tokens: list[int], prompt: Prompt, language: Language) -> None:
        if (entries := len(tokens) * (1 + prompt.top_logprobs)) > _MAX_ECHOED:
            raise RejectedError(
                "echo",
                f"the prompt's tokens and their alternatives come to {entries}, "
                f"and the limit is {_MAX_ECHOED}: ask for fewer logprobs",
            )
        self._ids, self._top, self._language = tokens.copy(), prompt.top_logprobs, language
        self.tokens = [Logprob(language.token_bytes(tokens[0], True), 0)]
        if not prompt.logprobs:
            self.tokens += [Logprob(language.token_bytes(token), 0) for token in tokens[1:]]

    @property
    def unscored(self) -> int | None:
        return len(self.tokens) - 1 if len(self.tokens) < len(self._ids) else None

    def score(self, start: int, scores: list[Scores | None]) -> None:
        """After a preemption, some positions come again."""
        for following, row in enumerate(scores, start + 1):
            if following == len(self.tokens) and row is not None:
                token = self._ids[following]
                self.tokens.append(of(token, row, self._top, self._language.token_bytes))
