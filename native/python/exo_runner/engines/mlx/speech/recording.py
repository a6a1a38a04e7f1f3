"""Decodes a client's audio file, in memory and a little at a time."""

import contextlib
import ctypes
import functools
import io
from collections.abc import Generator, Iterator
from typing import Any, NoReturn

import av
import numpy as np
from numpy.typing import NDArray

from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.jobs import Checkpoint

RATE = 16_000
MAX_HOURS = 3
# Silence compresses to almost nothing, so this bounds the work for many channels at high rates.
_MAX_STORED_SAMPLES = MAX_HOURS * 3600 * 48_000 * 2
_RATES = range(4000, 384_001)
# None of these names other files or URLs, as playlists do. FFmpeg's mov also covers MP4 and M4A.
_DEMUXERS = "aac,aiff,amr,caf,flac,matroska,mov,mp3,mpeg,ogg,wav"
_FORMATS = "WAV, MP3, FLAC, Ogg, WebM, MP4, M4A, MPEG, AAC, AIFF, AMR or CAF"
_CHECK_SAMPLES = 10 * RATE
# FFmpeg believes a header's counts, so a kilobyte of MP4 can ask for gigabytes for each track. The
# largest upload fits one allocation, and so does the index of the longest recording.
_MAX_ALLOCATION, _MAX_TRACKS = 32 << 20, 16
# Matroska may compress its packets, and an MP4 may list the same bytes again and again.
_MAX_EXPANSION = 4

Samples = NDArray[np.float32]

# PyAV has no binding for it, but its module leads to the FFmpeg that it uses.
ctypes.CDLL(av.frame.__file__).av_max_alloc(ctypes.c_size_t(_MAX_ALLOCATION))


class Recording:
    """It is mono, at RATE."""

    def __init__(self, data: bytes, checkpoint: Checkpoint) -> None:
        """Decodes it once and keeps nothing, so that a bad file is rejected before any work."""
        _check_length(data)
        self.length = sum(map(len, _decode(data, checkpoint)))
        if not self.length:
            raise RejectedError("file", "has no sound")
        self._data = data

    def reader(self, checkpoint: Checkpoint) -> "Reader":
        return Reader(_decode(self._data, checkpoint))


class Reader:
    def __init__(self, pieces: Generator[Samples, None, None]) -> None:
        self.close = pieces.close
        self._pieces = pieces
        self._held = np.empty(0, np.float32)
        self._end = 0

    def read(self, start: int, count: int) -> Samples:
        """No call may start earlier than the one before."""
        pieces = [self._held]
        while self._end < start + count and (piece := next(self._pieces, None)) is not None:
            if self._end <= start:
                pieces.clear()
            pieces.append(piece)
            self._end += len(piece)
        held = np.concatenate(pieces)
        self._held = held[max(start - (self._end - len(held)), 0) :]
        return self._held[:count]


def _decode(data: bytes, checkpoint: Checkpoint) -> Generator[Samples, None, None]:
    length = checked_at = 0
    with contextlib.closing(_resampled(_frames(data))) as frames:
        for frame in frames:
            if (length := length + frame.samples) > MAX_HOURS * 3600 * RATE:
                _reject_length()
            if length - checked_at >= _CHECK_SAMPLES:
                checked_at = length
                checkpoint()
            yield frame.to_ndarray()[0].astype(np.float32) / (1 << 15)


def _resampled(frames: Generator[Any, None, None]) -> Generator[Any, None, None]:
    """To 16 bits, which also clips what is out of range or not a number."""
    resampler, form = None, None
    try:
        for frame in frames:
            # Joined files can change these in the middle.
            if form != (form := (frame.format.name, frame.layout.name, frame.sample_rate)):
                yield from resampler.resample(None) if resampler else ()
                resampler = av.AudioResampler("s16", "mono", RATE, frame_size=RATE)
            assert resampler
            frame.pts = None
            yield from resampler.resample(frame)
        yield from resampler.resample(None) if resampler else ()
    except av.FFmpegError as error:
        raise RejectedError("file", f"cannot be read as {_FORMATS}: {error.strerror}") from None
    finally:
        frames.close()


@contextlib.contextmanager
def _packets(data: bytes) -> Iterator[Iterator[Any]]:
    """Those of the first audio track."""
    options = {
        "format_whitelist": _DEMUXERS,
        "codec_whitelist": _audio_decoders(),
        "protocol_whitelist": "none",
        "max_streams": str(_MAX_TRACKS),
    }
    with av.open(io.BytesIO(data), "r", options=options, metadata_errors="ignore") as container:
        if not container.streams.audio or not container.streams.audio[0].codec_context:
            raise RejectedError("file", "has no audio track that can be decoded")
        yield _of_track(container.demux(), container.streams.audio[0].index, len(data))


def _of_track(packets: Iterator[Any], track: int, file_bytes: int) -> Iterator[Any]:
    """The other tracks count too, since FFmpeg reads them all the same."""
    read = 0
    for packet in packets:
        if (read := read + packet.size) > _MAX_EXPANSION * file_bytes:
            raise RejectedError("file", "is damaged: it lists far more data than it has")
        if packet.stream.index == track:
            yield packet


def _check_length(data: bytes) -> None:
    """Far quicker than decoding. A header's length may be absent, or a guess from the bit rate."""
    with contextlib.suppress(av.FFmpegError), _packets(data) as packets:  # Decoding reports those.
        ticks, most = 0, None
        for packet in packets:
            most = most or int(MAX_HOURS * 3600 / (packet.time_base or 1))
            if (ticks := ticks + (packet.duration or 0)) > most:
                _reject_length()


def _frames(data: bytes) -> Generator[Any, None, None]:
    stored = 0
    with _packets(data) as packets:
        for packet in packets:
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                continue  # As players do. A file that was cut short ends with half a packet.
            for frame in frames:
                if frame.sample_rate not in _RATES:
                    raise RejectedError("file", f"cannot have {frame.sample_rate} samples a second")
                stored += frame.samples * frame.layout.nb_channels
                if stored > _MAX_STORED_SAMPLES:
                    _reject_length()
                yield frame


@functools.cache
def _audio_decoders() -> str:
    """Probing a file would otherwise decode its pictures too."""
    names = []
    for name in av.codecs_available:
        with contextlib.suppress(ValueError):  # It is only an encoder.
            if (codec := av.Codec(name, "r")).type == "audio":
                names.append(codec.name)
    return ",".join(names)


def _reject_length() -> NoReturn:
    limit = f"{MAX_HOURS} hours, or has more samples than so many of stereo at 48 kHz"
    raise RejectedError("file", f"is longer than {limit}; send it in parts")
