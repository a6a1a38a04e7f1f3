"""When the VAE takes a picture in tiles."""

from mflux.models.common.config.config import Config
from mflux.models.common.vae.tiling_config import TilingConfig

# A little over 1536x1024, since an edit's sides are rounded.
MOST_PIXELS_WHOLE = 1_700_000


def for_size(config: Config) -> TilingConfig | None:
    """Its attention grows by the square of the area: the scores of 2048x2048 would take 16 GiB."""
    return TilingConfig() if config.width * config.height > MOST_PIXELS_WHOLE else None
