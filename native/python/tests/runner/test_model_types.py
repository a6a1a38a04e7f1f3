"""Holds model_types.txt to the installed mlx-lm. Run as a script, this prints the list anew."""

import re
from pathlib import Path

from mlx_lm import utils

from exo_runner.engines.mlx.loading import FROM_MLX_VLM
from exo_runner.engines.mlx.vision import idefics

_DEFINES_MODEL = re.compile(r"^(class Model\b|from .* import .*\bModel\b|Model = )", re.MULTILINE)


def loadable() -> list[str]:
    sources = (Path(utils.__file__).parent / "models").glob("*.py")
    modules = {path.stem for path in sources if _DEFINES_MODEL.search(path.read_text("utf-8"))}
    aliases = {name for name, module in utils.MODEL_REMAPPING.items() if module in modules}
    modules |= {*idefics.TYPES, *FROM_MLX_VLM}
    return sorted(modules | aliases | {name for name, _ in utils.MODEL_ARCHITECTURE_REMAPPING})


def test_the_list_has_just_what_mlx_lm_loads() -> None:
    assert (Path(__file__).parents[2] / "model_types.txt").read_text().split() == loadable()


if __name__ == "__main__":
    print(*loadable(), sep="\n")
