import io
import sys
from pathlib import Path

import av
import mlx.core as mx
import numpy as np
import pytest

sys.path.append(str(Path(__file__).parents[1] / "runner"))
mx.set_default_device(mx.cpu)


@pytest.fixture
def encode():
    def encode(samples, container="wav", codec="pcm_s16le", rate=16_000):
        file = io.BytesIO()
        with av.open(file, "w", format=container) as target:
            stream = target.add_stream(codec, rate=rate, layout="mono")
            frame = av.AudioFrame.from_ndarray(np.float32(samples)[None], "flt", "mono")
            frame.sample_rate = rate
            target.mux(stream.encode(frame) + stream.encode(None))
        return file.getvalue()

    return encode
