"""Samples the tokens of one window, under Whisper's rules for timestamps.

mlx-whisper's own loop takes no seed, cannot be interrupted, and lets timestamps run backwards.
"""

import zlib
from dataclasses import dataclass
from typing import Any

import mlx.core as mx
import numpy as np

from exo_runner.protocol.jobs import Checkpoint
from exo_runner.protocol.pooling import Floats

# These are OpenAI's. A window is tried again, hotter, if its text is repetitive or unlikely.
_FALLBACK_TEMPERATURES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
_MAX_COMPRESSION, _MIN_LOGPROB, _SILENCE = 2.4, -1.0, 0.6
# The first timestamp is within a second.
_LATEST_START = 50


@dataclass(frozen=True)
class Decoded:
    tokens: list[int]
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float

    @property
    def silent(self) -> bool:
        return self.no_speech_prob > _SILENCE and self.avg_logprob < _MIN_LOGPROB

    @property
    def sound(self) -> bool:
        return self.compression_ratio <= _MAX_COMPRESSION and self.avg_logprob >= _MIN_LOGPROB


class WindowDecoder:
    def __init__(self, model: Any, features: mx.array, checkpoint: Checkpoint) -> None:  # noqa: ANN401
        self._model = model
        self._features = features
        self._checkpoint = checkpoint

    def language(self, tokenizer: Any) -> int:  # noqa: ANN401
        """The place of the likeliest one among Whisper's languages."""
        logits, _ = self._forward([tokenizer.sot], None)
        return int(logits[0, tokenizer.sot + 1 :][: tokenizer.num_languages].argmax())

    def decode(
        self,
        tokenizer: Any,  # noqa: ANN401
        context: list[int],
        temperature: float,
        random: np.random.Generator,
    ) -> Decoded:
        """`context` is the text that came before."""
        context = context[-(self._model.dims.n_text_ctx // 2 - 1) :]
        prompt = [tokenizer.sot_prev, *context] if context else []
        logits, cache = self._forward([*prompt, *tokenizer.sot_sequence], None)
        no_speech = float(np.exp(_log_softmax(logits[len(prompt)])[tokenizer.no_speech]))
        most = min(self._model.dims.n_text_ctx // 2, self._model.dims.n_text_ctx - len(logits))
        tried = []
        for heat in (temperature,) if temperature else _FALLBACK_TEMPERATURES:
            tokens, logprob = self._sample(tokenizer, logits[-1], cache, most, heat, random)
            text = tokenizer.decode(tokens).strip().encode()
            ratio = len(text) / len(zlib.compress(text))
            decoded = Decoded(tokens, heat, logprob / (len(tokens) + 1), ratio, no_speech)
            if decoded.sound or decoded.silent:
                return decoded
            tried.append(decoded)
        # The hottest is seldom the best.
        return max(tried, key=lambda d: (d.compression_ratio <= _MAX_COMPRESSION, d.avg_logprob))

    def _sample(
        self,
        tokenizer: Any,  # noqa: ANN401
        logits: Floats,
        cache: list[Any],
        most: int,
        temperature: float,
        random: np.random.Generator,
    ) -> tuple[list[int], float]:
        tokens: list[int] = []
        total = 0.0
        while len(tokens) < most:
            logprobs = allowed_logprobs(tokenizer, tokens, logits)
            noise = temperature * random.gumbel(size=len(logprobs)) if temperature else 0
            token = int((logprobs + noise).argmax())
            total += float(logprobs[token])
            if token == tokenizer.eot:
                break
            tokens.append(token)
            (logits,), cache = self._forward([token], list(cache))
        return tokens, total

    def _forward(self, tokens: list[int], cache: list[Any] | None) -> tuple[Floats, list[Any]]:
        self._checkpoint()
        logits, cache, _ = self._model.decoder(mx.array([tokens]), self._features, cache)
        found = np.array(logits[0].astype(mx.float32))
        if not np.isfinite(found[-1]).all():
            raise FloatingPointError("the model's output is not a number")
        assert cache
        return found, cache


def allowed_logprobs(tokenizer: Any, tokens: list[int], logits: Floats) -> Floats:  # noqa: ANN401
    """Each phrase lies between two timestamps, which never go back."""
    logits, end, zero = logits.copy(), tokenizer.eot, tokenizer.timestamp_begin
    logits[list(tokenizer.non_speech_tokens)] = logits[end + 1 : zero] = -np.inf
    stamps = [token for token in tokens if token >= zero]
    if not tokens:
        logits[:zero] = logits[zero + _LATEST_START + 1 :] = -np.inf
    elif tokens[-1] < zero:
        logits[zero : stamps[-1] + 1] = -np.inf
    elif len(stamps) % 2:  # A phrase has just begun.
        logits[zero:] = -np.inf
    else:
        logits[:end] = logits[zero : stamps[-1]] = -np.inf
    # Neighbouring timestamps share their probability, so they are weighed together.
    if np.logaddexp.reduce(logits[zero:]) > logits[:zero].max():
        logits[:zero] = -np.inf
    return _log_softmax(logits)


def _log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max()
    logprobs: Floats = shifted - np.log(np.exp(shifted).sum())
    return logprobs
