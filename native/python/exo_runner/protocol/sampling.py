"""What an engine needs to choose one token. The front end works it out from the request."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float32]

# What is sampled from logits whose maximum is not a finite number.
NO_TOKEN = -1


@dataclass(frozen=True, slots=True)
class SamplingParams:
    """The fields apply in their order. With the defaults, the likeliest token is chosen."""

    # Added to the logits of these tokens. Minus infinity bans one.
    bias: dict[int, float] = field(default_factory=dict)
    # Divides the positive logits of the `repeated` tokens, and multiplies the negative ones.
    repetition_penalty: float = 1.0
    repeated: NDArray[np.int32] | None = None
    # Subtracted from the logits of these tokens.
    penalties: dict[int, float] = field(default_factory=dict)
    # A bit for each token, least significant first. Only those that are set may be chosen.
    allowed: NDArray[np.uint8] | None = None
    # Whether the host wants the scores as they are at this point, for log probabilities.
    wants_scores: bool = False

    # Each filter sees the distribution before any filter, and before the temperature.
    min_p: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    temperature: float = 0.0
    # In [0, 1). The token is the first, by id, at which the cumulative probability exceeds it.
    draw: float = 0.0
