"""A transcription, from a client's file to an output for each window of 30 seconds."""

import contextlib
import types
from collections.abc import Generator
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np
from mlx_whisper import audio, timing
from mlx_whisper.tokenizer import LANGUAGES, TO_LANGUAGE_CODE, get_tokenizer

from exo_runner.engines.mlx import heap
from exo_runner.protocol import jobs
from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.jobs import Checkpoint, Task
from exo_runner.protocol.messages import (
    Finish,
    Job,
    Output,
    Prefill,
    Segment,
    Transcript,
    Transcription,
    Word,
)

from . import network, phrases
from .decoding import Decoded, WindowDecoder
from .layers import Hooks
from .phrases import Phrase
from .position import Position
from .recording import RATE, Recording, Samples

_CODES = list(LANGUAGES)
_FRAME_MS = 10
# Whisper makes words up for a sliver of sound, so one at the end is left out.
_SLIVER_FRAMES = 10
# Text that needed more heat than this would mislead the next window.
_TRUSTED_TEMPERATURE = 0.5


class Engine:
    def __init__(self, folder: Path, progress: Progress) -> None:
        if mx.default_device() == mx.cpu:
            mx.disable_compile()  # There it would run a C++ compiler.
        self.checkpoint: Checkpoint = lambda: None
        self._progress = progress
        self._hooks = Hooks(self._advance)
        self._model = network.load(folder, progress, self._hooks)
        self._codes = _CODES[: self._model.num_languages if self._model.is_multilingual else 1]

    def warm_up(self) -> None:
        features = self._encode(np.zeros(RATE, np.float32))
        WindowDecoder(self._model, features, self._advance).language(self._tokenizer(0))

    def release_memory(self) -> None:
        heap.release()

    def transcribe(self, job: Job, checkpoint: Checkpoint) -> tuple[Output, Task]:
        """Raises RejectedError."""
        request = job.prompt.transcription
        if not request:
            raise RejectedError("model", "this model only turns speech into text")
        if request.translate and not self._model.is_multilingual:
            raise RejectedError("model", "this model knows only English, and cannot translate")
        position = Position(self._language(request.language))
        if prompt := request.prompt.strip():
            position.tokens += self._tokenizer(0).encoding.encode_ordinary(f" {prompt}")
        position.replay(job.replay)
        recording = Recording(request.audio, checkpoint)
        accepted = Output(job.request, job.attempt, len(job.replay), prefill=Prefill(0, 0))
        return accepted, Task(job, self._steps(job, request, recording, position))

    def _language(self, name: str) -> int | None:
        """From a code, with or without a region, or from an English name."""
        if not name or name == "auto":
            return None if self._model.is_multilingual else 0
        plain = name.lower().replace("_", "-").partition("-")[0]
        if (code := TO_LANGUAGE_CODE.get(plain, plain)) not in self._codes:
            known = ", ".join(sorted(self._codes))
            raise RejectedError("language", f"must be one of {known}, not {name[:40]!r}")
        return self._codes.index(code)

    def _tokenizer(self, language: int, *, translate: bool = False) -> Any:  # noqa: ANN401
        return get_tokenizer(
            self._model.is_multilingual,
            num_languages=self._model.num_languages,
            language=self._codes[language],
            task="translate" if translate else "transcribe",
        )

    def _steps(
        self, job: Job, request: Transcription, recording: Recording, position: Position
    ) -> Generator[Output, None, None]:
        sent, frames = len(job.replay), recording.length // audio.HOP_LENGTH
        finish = Finish("stop")
        with contextlib.closing(recording.reader(self._advance)) as reader:
            while not sent or frames - position.seek > _SLIVER_FRAMES:
                samples = reader.read(position.seek * audio.HOP_LENGTH, audio.N_SAMPLES)
                try:
                    segments, tokens = self._window(request, job.prompt.seed, samples, position)
                except FloatingPointError as error:
                    finish = jobs.failure(error)
                    break
                language = LANGUAGES[self._codes[position.language or 0]]
                transcript = Transcript(language, recording.length * 1000 // RATE, segments)
                yield Output(job.request, job.attempt, sent, tokens, transcript=transcript)
                sent += len(tokens)
        yield Output(job.request, job.attempt, sent, finish=finish)

    def _window(
        self, request: Transcription, seed: int, samples: Samples, position: Position
    ) -> tuple[list[Segment], list[int]]:
        """Moves the position on. It depends on nothing else, so a retry gives the same text."""
        seek, frames = position.seek, max(len(samples) // audio.HOP_LENGTH, 1)
        if not samples.any():  # The model would make words up, as for a muted microphone.
            position.seek += frames
            return [], position.record([], forget=False)
        features = self._encode(samples)
        decoder = WindowDecoder(self._model, features, self._advance)
        if position.language is None:
            position.language = decoder.language(self._tokenizer(0))
        tokenizer = self._tokenizer(position.language, translate=request.translate)
        context, random = (
            position.tokens[position.context_from :],
            np.random.default_rng([seed, seek]),
        )
        decoded = decoder.decode(tokenizer, context, request.temperature, random)

        found, heard = phrases.split(decoded.tokens, tokenizer.timestamp_begin, frames)
        if decoded.silent:
            found, heard = [], frames
        found = [p for p in found if p.start < p.end and tokenizer.decode(p.tokens).strip()]
        words: list[list[Word]] = [[] for _ in found]
        if request.words and found:
            words = self._align(tokenizer, features, frames, found, position)
        position.seek += heard
        segments = [
            _segment(phrase, tokenizer.decode(phrase.tokens), its, seek, decoded)
            for phrase, its in zip(found, words, strict=True)
        ]
        tokens = [token for phrase in found for token in phrase.tokens]
        trusted = decoded.silent or (decoded.sound and decoded.temperature <= _TRUSTED_TEMPERATURE)
        return segments, position.record(tokens, forget=not trusted)

    def _encode(self, samples: Samples) -> mx.array:
        padded = np.pad(samples, (0, audio.N_SAMPLES - len(samples)))
        mel = audio.log_mel_spectrogram(padded, self._model.dims.n_mels)
        features: mx.array = self._model.encoder(mel[None].astype(self._model.dtype))
        return features

    def _align(
        self,
        tokenizer: Any,  # noqa: ANN401
        features: mx.array,
        frames: int,
        found: list[Phrase],
        position: Position,
    ) -> list[list[Word]]:
        def forward(_mel: mx.array, tokens: mx.array) -> tuple[mx.array, list[mx.array]]:
            """The library's own would run the encoder again."""
            self._hooks.wants_scores = True
            logits, _, scores = self._model.decoder(tokens, features)
            self._hooks.wants_scores = False
            return logits, scores

        seek, per_second = position.seek, audio.FRAMES_PER_SECOND
        segments: list[dict[str, Any]] = [
            {"seek": seek, "tokens": p.tokens}
            | {"start": (seek + p.start) / per_second, "end": (seek + p.end) / per_second}
            for p in found
        ]
        heads = self._model.alignment_heads
        timing.add_word_timestamps(
            segments=segments,
            model=types.SimpleNamespace(forward_with_cross_qk=forward, alignment_heads=heads),
            tokenizer=tokenizer,
            mel=features,
            num_frames=max(frames, 2),
            last_speech_timestamp=position.spoken_until / per_second,
        )
        position.spoken_until = round(segments[-1]["end"] * per_second)
        return [[_word(**word) for word in segment["words"]] for segment in segments]

    def _advance(self) -> None:
        self._progress.advance()
        self.checkpoint()


def _word(word: str, start: float, end: float, **_: object) -> Word:
    return Word(round(start * 1000), round(end * 1000), word.strip())


def _segment(phrase: Phrase, text: str, words: list[Word], seek: int, of: Decoded) -> Segment:
    start, end = ((seek + frame) * _FRAME_MS for frame in (phrase.start, phrase.end))
    window = seek, of.temperature, of.avg_logprob, of.compression_ratio, of.no_speech_prob
    return Segment(start, end, text, phrase.tokens, *window, words)
