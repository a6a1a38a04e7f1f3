"""When the VAE takes a picture in tiles."""

from mflux.models.common.config.config import Config
from mflux.models.common.vae.tiling_config import TilingConfig

# A little over 1536x1024, since an edit's sides are rounded.
MAX_PIXELS_UNTILED = 1_700_000


def for_size(config: Config) -> TilingConfig | None:
    """The VAE's attention is quadratic in the area: 2048x2048 would need 16 GiB of scores."""
    return TilingConfig() if config.width * config.height > MAX_PIXELS_UNTILED else None
