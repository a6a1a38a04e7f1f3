import resource
import socket
import struct
import sys

import numpy as np
import pytest

from exo_runner.engines.mlx.speech import recording
from exo_runner.engines.mlx.speech.recording import RATE, Recording
from exo_runner.protocol.errors import CancelledError, RejectedError


def tone(seconds, rate=RATE):
    return np.sin(np.arange(seconds * rate) * 2 * np.pi * 440 / rate) / 2


def read(data):
    return Recording(data, lambda: None)


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        ("wav", "pcm_f32le"),
        ("mp3", "mp3"),
        ("flac", "flac"),
        ("ogg", "libopus"),
        ("webm", "libopus"),
        ("ipod", "aac"),
        ("adts", "aac"),
        ("mpeg", "mp2"),
        ("aiff", "pcm_s16be"),
        ("caf", "pcm_s16le"),
    ],
)
def test_each_format_keeps_its_length_and_pitch(encode, container, codec):
    sound = read(encode(tone(3, 48_000), container, codec, 48_000))
    assert sound.length == pytest.approx(3 * RATE, abs=RATE / 10)
    assert np.abs(np.fft.rfft(sound.reader(lambda: None).read(RATE, RATE))).argmax() == 440


def test_windows_may_overlap_or_skip(encode):
    samples = np.random.default_rng(0).integers(-9999, 9999, 9 * RATE) / (1 << 15)
    reader = read(encode(samples)).reader(lambda: None)
    for start in (0, 100, 30_000, 100_001, 140_000, 150_000):
        np.testing.assert_array_equal(reader.read(start, 40_000), samples[start : start + 40_000])


def test_a_file_that_was_cut_short_or_joined_is_read(encode):
    first, second = (encode(tone(2, rate), "adts", "aac", rate) for rate in (22_050, 48_000))
    assert read(first + second[: len(second) // 2]).length == pytest.approx(3 * RATE, rel=0.1)


def test_a_playlist_opens_no_file_and_no_url(encode, tmp_path, monkeypatch):
    (tmp_path / "private.mp3").write_bytes(encode(tone(1), "mp3", "mp3"))
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/private.mp3"
        for target in ("private.mp3", url):
            for playlist in (
                f"ffconcat version 1.0\nfile '{target}'\n",
                f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n",
            ):
                with pytest.raises(RejectedError, match="cannot be read as"):
                    read(playlist.encode())
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("unused", ["_decode", "_check_length"])
def test_its_packets_or_else_its_samples_show_a_recording_too_long(encode, monkeypatch, unused):
    monkeypatch.setattr(recording, unused, lambda *_: ())
    monkeypatch.setattr(recording, "MAX_HOURS", 10 / 3600)
    with pytest.raises(RejectedError, match="is longer than"):
        read(encode(tone(11), "mp3", "mp3"))


def test_damage_is_only_ever_a_rejection(encode):
    random = np.random.default_rng(0)
    for form in (("wav", "pcm_s16le"), ("webm", "libopus"), ("ipod", "aac"), ("flac", "flac")):
        whole = np.frombuffer(encode(tone(1), *form), np.uint8)
        for _ in range(100):
            data = whole.copy()
            data[random.integers(-300, 300, 3)] = random.integers(0, 256, 3)
            try:
                outcome = read(data.tobytes()).length > 0
            except RejectedError as error:
                outcome = error.field == "file"
            assert outcome


def with_tables(m4a, **tables):
    """Replaces boxes of the sample table, which is at the file's end, with lists of numbers."""
    data = bytearray(m4a)
    for name, numbers in tables.items():
        start = data.rindex(name.encode()) - 4
        [size] = struct.unpack_from(">I", data, start)
        box = struct.pack(
            f">I4sI{len(numbers)}I", 12 + 4 * len(numbers), name.encode(), 0, *numbers
        )
        data[start : start + size] = box
        for parent in (b"moov", b"trak", b"mdia", b"minf", b"stbl"):
            at = data.rindex(parent, 0, start) - 4
            struct.pack_into(">I", data, at, int.from_bytes(data[at : at + 4]) + len(box) - size)
    return bytes(data)


def test_a_header_cannot_ask_for_gigabytes(encode):
    def peak():
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

    many, m4a, before = 50_000_000, encode(tone(1), "ipod", "aac"), peak()
    with pytest.raises(RejectedError):
        read(with_tables(m4a, stts=[1, many, 1024], stsc=[1, 1, many, 1], stsz=[1, many]))
    assert peak() - before < 200 << 20


def test_the_same_bytes_are_not_read_for_ever(encode):
    many, m4a = 1000, encode(tone(9), "ipod", "aac")
    tables = {"stts": [1, many, 1024], "stsc": [1, 1, 1, 1], "stsz": [len(m4a) // 2, many]}
    with pytest.raises(RejectedError, match="far more data"):
        read(with_tables(m4a, **tables, stco=[many] + [44] * many))


def test_decoding_can_be_cancelled(encode):
    def cancel():
        raise CancelledError

    with pytest.raises(CancelledError):
        Recording(encode(tone(30)), cancel)
