"""OpenAI's SDK has Whisper write down what eSpeak NG says."""

import io
import os
import re
import subprocess

import av
import openai
import pytest

MODEL = os.environ["SPEECH_MODEL"]
SENTENCE = "They played in the garden until the sun went down."
STORY = os.environ["STORY"]


@pytest.fixture
def audio():
    url, key = os.environ["EXO_URL"], os.environ["EXO_API_KEY"]
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0).audio


def spoken(text, voice="en-us"):
    command = ["espeak-ng", "-v", voice, "-s", "140", "--stdout", text]
    return subprocess.run(command, capture_output=True, check=True).stdout


def encoded(wav, container, codec):
    file = io.BytesIO()
    with av.open(io.BytesIO(wav)) as source, av.open(file, "w", format=container) as target:
        stream = target.add_stream(codec, rate=48_000)
        for frame in [*source.decode(audio=0), None]:
            target.mux(stream.encode(frame))
    return file.getvalue()


def words(text):
    return re.findall(r"\w+", text.lower())


@pytest.mark.parametrize(
    ("container", "codec"),
    [("wav", "pcm_s16le"), ("mp3", "mp3"), ("webm", "libopus"), ("mp4", "aac"), ("flac", "flac")],
)
def test_each_format_is_understood(audio, container, codec):
    file = f"speech.{container}", encoded(spoken(SENTENCE), container, codec)
    reply = audio.transcriptions.create(model=MODEL, file=file)
    assert (words(reply.text), reply.usage.seconds) == (words(SENTENCE), 4)


def test_the_largest_file_crosses_the_mesh(audio):
    wav = spoken(SENTENCE)
    header, sound = wav[:44], wav[44:]
    file = header + bytes((25 << 20) - len(wav)) + sound
    reply = audio.transcriptions.create(model=MODEL, file=file, response_format="verbose_json")
    assert "garden" in reply.text
    assert reply.segments[0].start > 560


def test_a_long_recording_has_times_for_its_segments_and_words(audio):
    reply = audio.transcriptions.create(
        model=MODEL,
        file=spoken(STORY),
        response_format="verbose_json",
        timestamp_granularities=["word", "segment"],
    )
    assert (reply.language, reply.duration > 35) == ("english", True)
    assert len(set(words(STORY)) - set(words(reply.text))) < 10
    assert abs(len(reply.words) - len(words(STORY))) < 5  # Nothing is lost or said twice at a seam.
    for parts in (reply.segments, reply.words):
        times = [time for part in parts for time in (part.start, part.end)]
        assert times == sorted(times)
        assert reply.duration - 2 < times[-1] <= reply.duration

    events = list(audio.transcriptions.create(model=MODEL, file=spoken(STORY), stream=True))
    assert "".join(event.delta for event in events[:-1]) == events[-1].text == reply.text


def test_subtitles(audio):
    def create(form):
        return audio.transcriptions.create(model=MODEL, file=spoken(SENTENCE), response_format=form)

    assert re.fullmatch(r"1\n00:00:00,\d{3} --> 00:00:0[34],\d{3}\nThey .*\n\n", create("srt"))
    assert create("vtt").startswith("WEBVTT\n\n00:00:00.")


def test_another_language_is_detected_and_translated(audio):
    german = spoken("Guten Morgen. Ich habe ein Haus und ein Auto. Vielen Dank.", "de")
    reply = audio.transcriptions.create(model=MODEL, file=german, response_format="verbose_json")
    assert (reply.language, words(reply.text)[:2]) == ("german", ["guten", "morgen"])
    assert {"morning", "house"} & set(
        words(audio.translations.create(model=MODEL, file=german).text)
    )


def test_a_prompt_guides_the_style(audio):
    prompt = "he got up early and had some tea then he went out"
    assert audio.transcriptions.create(
        model=MODEL, file=spoken(SENTENCE), prompt=prompt
    ).text.islower()


def test_bad_input_is_named(audio):
    with pytest.raises(openai.BadRequestError, match="file: cannot be read as WAV"):
        audio.transcriptions.create(model=MODEL, file=b"These are not sounds.")
    with pytest.raises(openai.BadRequestError, match="language: must be one of"):
        audio.transcriptions.create(model=MODEL, file=spoken("Hello"), language="elvish")
    with pytest.raises(openai.APIStatusError, match="larger than 25 MiB"):
        audio.transcriptions.create(model=MODEL, file=bytes(30 << 20))
