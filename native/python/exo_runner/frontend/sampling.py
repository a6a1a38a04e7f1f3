"""A job's sampling settings, and what they come to at each position. The engine does the rest."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from msgspec.structs import asdict
from numpy.typing import NDArray

from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.messages import Bias, Sampling
from exo_runner.protocol.sampling import SamplingParams, Scores

_MAX_BIAS = 100
_WHOLE_CONTEXT = 1 << 31


@dataclass(frozen=True)
class Settings:
    """These defaults sample from the model's unmodified distribution."""

    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    repetition_window: int = 20
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    bias: list[Bias] = field(default_factory=list)

    def overridden_by(self, asked: Sampling) -> "Settings":
        return replace(self, **{k: v for k, v in asdict(asked).items() if v is not None})


def model_defaults(generation_config: dict[str, Any], vocabulary_size: int) -> Settings:
    """Invalid values are ignored, since no caller could fix them."""
    settings = Settings()
    for name in ("temperature", "top_p", "top_k", "min_p", "repetition_penalty"):
        if isinstance(value := generation_config.get(name), int | float):
            with contextlib.suppress(RejectedError, ValueError, OverflowError):
                change: dict[str, Any] = {name: int(value) if name == "top_k" else value}
                stated = replace(settings, **change)
                _check(stated, vocabulary_size)
                settings = stated
    if generation_config.get("do_sample") is False:
        settings = replace(settings, temperature=0)
    if settings.repetition_penalty != 1:  # As in transformers, it then covers all tokens.
        settings = replace(settings, repetition_window=_WHOLE_CONTEXT)
    return settings


class Sampler:
    """A choice depends only on the logits, the seed and the tokens so far, so it can be resumed."""

    def __init__(
        self,
        settings: Settings,
        seed: int,
        prompt: list[int],
        vocabulary_size: int,
        banned: Iterable[int] = (),
        banned_for: float = math.inf,
    ) -> None:
        """The `banned` tokens cannot be among the first `banned_for`."""
        _check(settings, vocabulary_size)
        self._settings = settings
        self._seed = seed
        self._history = list(prompt)
        self._produced: Counter[int] = Counter()
        self._position = 0
        self._bias: dict[int, float] = {}
        for each in settings.bias:
            self._bias[each.token] = self._bias.get(each.token, 0) + each.bias
        self._early_bias = self._bias | dict.fromkeys(banned, -math.inf)
        self._banned_for = banned_for

    def record(self, token: int) -> None:
        self._history.append(token)
        self._produced[token] += 1
        self._position += 1

    def params(self, drafts: list[int]) -> SamplingParams:
        """For the position after these tokens, which are taken to come next."""
        settings, params = self._settings, self.plain_params(len(drafts))
        if settings.repetition_penalty != 1 and (window := settings.repetition_window) > 0:
            recent = np.unique(np.array((self._history[-window:] + drafts)[-window:], np.int32))
            params = replace(
                params, repetition_penalty=settings.repetition_penalty, repeated=recent
            )
        if settings.presence_penalty or settings.frequency_penalty:
            penalties = {
                token: settings.presence_penalty + settings.frequency_penalty * count
                for token, count in (self._produced + Counter(drafts)).items()
            }
            params = replace(params, penalties=penalties)
        return params

    def plain_params(self, ahead: int) -> SamplingParams:
        """Without penalties. A draft model that has the answer's own draws agrees more often."""
        settings = self._settings
        bias = self._early_bias if self._position + ahead < self._banned_for else self._bias
        if settings.temperature == 0:
            return SamplingParams(bias)
        return SamplingParams(
            bias,
            min_p=settings.min_p,
            top_k=settings.top_k,
            top_p=settings.top_p,
            temperature=settings.temperature,
            draw=np.random.default_rng([self._seed, self._position + ahead]).random(),
        )


def log_softmax(scores: Scores) -> Scores:
    relative = scores - scores.max()
    logprobs: Scores = relative - np.log(np.exp(relative).sum())
    return logprobs


def most_likely(scores: Scores, count: int) -> NDArray[np.intp]:
    """The indices of the `count` highest scores, highest first."""
    count = min(count, len(scores))
    best = np.argpartition(-scores, count - 1)[:count]
    return best[np.argsort(-scores[best])]


def _check(settings: Settings, vocabulary_size: int) -> None:
    for name, valid, wanted in [
        ("temperature", settings.temperature >= 0, "at least 0"),
        ("top_p", 0 <= settings.top_p <= 1, "from 0 to 1"),
        ("min_p", 0 <= settings.min_p <= 1, "from 0 to 1"),
        ("top_k", settings.top_k <= vocabulary_size, f"at most {vocabulary_size} for this model"),
        ("repetition_penalty", settings.repetition_penalty > 0, "above 0"),
    ]:
        if not valid:
            raise RejectedError(name, f"{name} must be {wanted}")
    for each in settings.bias:
        if not 0 <= each.token < vocabulary_size:
            raise RejectedError("logit_bias", f"the model has no token {each.token}")
        if abs(each.bias) > _MAX_BIAS:
            raise RejectedError("logit_bias", f"a bias must be from -{_MAX_BIAS} to {_MAX_BIAS}")
