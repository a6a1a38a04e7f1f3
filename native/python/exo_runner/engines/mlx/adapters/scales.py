"""The factor of each low-rank product, as `adapter_config.json` of PEFT or mlx-lm gives it."""

import math
import time
from typing import Any

import regex

_DEFAULT_ALPHA = 8  # PEFT's.
# Patterns come from the adapter's author, and one can take for ever. Only `regex` has a timeout.
_MATCH_SECONDS = 5.0


class Scales:
    """All of it raises ValueError."""

    def __init__(self, config: object) -> None:
        if not isinstance(config, dict):
            raise ValueError("its settings are no JSON object")
        self._config: dict[str, Any] = config
        self._deadline = time.monotonic() + _MATCH_SECONDS
        patterns = config.get("alpha_pattern") or {}
        if not isinstance(patterns, dict):
            raise ValueError("alpha_pattern is no JSON object")
        try:
            self._alphas = [(regex.compile(rf"(.*\.)?({key})$"), patterns[key]) for key in patterns]
        except (regex.error, RecursionError) as error:
            raise ValueError(f"a key of alpha_pattern is no regular expression: {error}") from None

    def of(self, module: str, rank: int) -> float:
        """`module` is the whole name that the projection had in training."""
        config = self._config
        if isinstance(own := config.get("lora_parameters"), dict):
            return _number(own.get("scale"), "scale")
        alpha = _number(self._alpha(module), "alpha")
        return alpha / (math.sqrt(rank) if config.get("use_rslora") else rank)

    def _alpha(self, module: str) -> object:
        try:
            for pattern, alpha in self._alphas:
                if pattern.match(module, timeout=max(self._deadline - time.monotonic(), 0)):
                    return alpha
        except TimeoutError:
            raise ValueError("alpha_pattern takes too long to match") from None
        return self._config.get("lora_alpha", _DEFAULT_ALPHA)


def _number(value: object, name: str) -> float:
    if not isinstance(value, int | float) or not abs(value) < math.inf:
        raise ValueError(f"its {name} must be a number, not {value!r:.40}")
    return float(value)
