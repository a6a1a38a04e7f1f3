"""mlx-lm lacks DeepSeek V4, so this gives mlx-vlm's implementation the manners of mlx-lm's."""

from typing import Any

import mlx.core as mx
from mlx_vlm.models import cache as caches
from mlx_vlm.models.deepseek_v4 import config, language, processing_deepseek_v4

Arguments = config.ModelConfig

# A compressed token of this many also draws on the window before its own.
_OVERLAPPING = 4
_CACHE_BYTES = 4


class Model(language.LanguageModel):  # type: ignore[misc]
    # The only mask is made from the first cache, and any layer's will do.
    has_one_mask = True

    def __call__(self, tokens: mx.array, cache: list[Any] | None = None) -> mx.array:
        logits: mx.array = super().__call__(tokens, cache=cache).logits
        return logits

    def sanitize(self, weights: dict[str, mx.array]) -> Any:  # noqa: ANN401
        return super().sanitize({k.removeprefix("language_model."): v for k, v in weights.items()})

    def make_cache(self) -> list[Any]:
        return [
            _LayerCache(own, self.args) if isinstance(own, caches.CacheList) else own
            for own in super().make_cache()
        ]


class _LayerCache(caches.CacheList):  # type: ignore[misc]
    def __init__(self, own: Any, arguments: Any) -> None:  # noqa: ANN401
        window, *pools = own.caches
        ratio = pools[0].ratio
        super().__init__(window, *(_Pool(ratio) if ratio == _OVERLAPPING else p for p in pools))
        width = arguments.head_dim + arguments.index_head_dim * (len(pools) - 1)
        self.bytes_per_token = -(-_CACHE_BYTES * width // ratio)

    @classmethod
    def merge(cls, _: list[Any]) -> None:
        raise NotImplementedError("mlx-vlm's batched caches lose the overlap of windows")


class _Pool(caches.PoolingCache):  # type: ignore[misc]
    """mlx-vlm forgets the window before at each pass, so a result would depend on the chunks."""

    def __init__(self, ratio: int) -> None:
        super().__init__(ratio)
        self._last: tuple[mx.array, ...] = ()
        self._repeats = False

    @property
    def state(self) -> object:
        return super().state, self._last

    def accumulate_windows(
        self, kv: mx.array, gate: mx.array, offset: int
    ) -> tuple[mx.array, mx.array, int]:
        kv, gate, start = super().accumulate_windows(kv, gate, offset)
        before, self._repeats = self._last, bool(self._last and kv.size)
        if kv.size:
            self._last = tuple(mx.contiguous(each[:, -self.ratio :]) for each in (kv, gate))
        if not self._repeats:
            return kv, gate, start
        kv, gate = (mx.concatenate(list(both), 1) for both in zip(before, (kv, gate), strict=True))
        return kv, gate, start - self.ratio

    def update_and_fetch(self, pooled: mx.array) -> Any:  # noqa: ANN401
        return super().update_and_fetch(pooled[:, int(self._repeats) :])


def chat_template(
    messages: list[dict[str, Any]],
    *,
    tools: list[dict[str, Any]] | None = None,
    enable_thinking: bool = True,
    add_generation_prompt: bool = True,
) -> str:
    """DeepSeek publishes a program in place of a template."""
    text: str = processing_deepseek_v4.encode_deepseek_v4_prompt(
        messages, tools, enable_thinking, add_generation_prompt=add_generation_prompt
    )
    return text
