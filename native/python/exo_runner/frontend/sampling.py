"""Chooses tokens. In NumPy, because MLX sorts slowly on a CPU and its randomness is shared."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exo_runner.protocol.messages import Bias, RejectedError, Sampling

Scores = NDArray[np.float32]
Tokens = NDArray[np.intp]

_MAX_BIAS = 100
_WHOLE_CONTEXT = 1 << 31


@dataclass(frozen=True)
class Settings:
    """With these defaults, tokens are drawn as the model rates them."""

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
        return replace(self, **{k: v for k, v in vars(asked).items() if v is not None})


def model_defaults(generation_config: dict[str, Any], vocabulary_size: int) -> Settings:
    """A value that makes no sense is passed over, since no caller could mend it."""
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
    if settings.repetition_penalty != 1:  # Its authors chose it for transformers, which sees all.
        settings = replace(settings, repetition_window=_WHOLE_CONTEXT)
    return settings


class Sampler:
    """A choice depends only on the logits, the seed and the tokens so far, so it can be resumed."""

    def __init__(
        self, settings: Settings, seed: int, prompt: list[int], vocabulary_size: int
    ) -> None:
        _check(settings, vocabulary_size)
        self._settings = settings
        self._seed = seed
        self._history = list(prompt)
        self._produced: Counter[int] = Counter()
        self._position = 0

    def record(self, token: int) -> None:
        self._history.append(token)
        self._produced[token] += 1
        self._position += 1

    def penalize(self, logits: Scores) -> Scores:
        settings = self._settings
        scores = logits.copy()
        for each in settings.bias:
            scores[each.token] += each.bias
        if settings.repetition_penalty != 1 and settings.repetition_window > 0:
            recent = np.array(self._history[-settings.repetition_window :])
            penalty, old = settings.repetition_penalty, scores[recent]
            scores[recent] = np.where(old > 0, old / penalty, old * penalty)
        if self._produced and (settings.presence_penalty or settings.frequency_penalty):
            tokens, counts = np.array(list(self._produced.items())).T
            scores[tokens] -= settings.presence_penalty + settings.frequency_penalty * counts
        return scores

    def choose(self, scores: Scores, ahead: int = 0) -> int:
        """The next token, or with the draw that a later position will have."""
        best = int(scores.argmax())  # The first NaN, if there is one.
        if not np.isfinite(scores[best]):
            raise FloatingPointError("the model's output is not a number")
        if self._settings.temperature == 0:
            return best

        relative = scores - scores[best]
        candidates = self._filter(relative)
        with np.errstate(over="ignore"):
            weights = np.exp(relative[candidates].astype(np.float64) / self._settings.temperature)
        bounds = np.cumsum(weights)
        draw = np.random.default_rng([self._seed, self._position + ahead]).random()
        return int(candidates[np.searchsorted(bounds, draw * bounds[-1], side="right")])

    def _filter(self, relative: Scores) -> Tokens:
        """Each filter keeps the most likely tokens, so the cheap ones can go before the sort."""
        settings = self._settings
        floor = np.log(settings.min_p) if settings.min_p > 0 else -np.inf
        if settings.top_p < 1:  # All that lie below this cannot make up the rest together.
            floor = max(floor, np.log((1 - settings.top_p) / len(relative)))
        candidates = np.flatnonzero(relative >= floor)
        if len(candidates) == len(relative) and settings.top_k <= 0 and settings.top_p == 1:
            return candidates
        if 0 < settings.top_k < len(candidates):
            candidates = candidates[most_likely(relative[candidates], settings.top_k)]
        if settings.top_p < 1:
            candidates = candidates[np.argsort(-relative[candidates])]
            mass = np.cumsum(np.exp(relative[candidates]), dtype=np.float64)
            enough = np.searchsorted(mass, settings.top_p * np.exp(relative).sum())
            candidates = candidates[: enough + 1]
        # In a fixed order, so that rounding which swaps two near-equals does not change the draw.
        return np.sort(candidates)


def log_softmax(scores: Scores) -> Scores:
    relative = scores - scores.max()
    logprobs: Scores = relative - np.log(np.exp(relative).sum())
    return logprobs


def most_likely(scores: Scores, count: int) -> Tokens:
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
