import sys
from pathlib import Path

import mlx.core as mx

sys.path.append(str(Path(__file__).parents[1] / "runner"))
mx.set_default_device(mx.cpu)
mx.disable_compile()
