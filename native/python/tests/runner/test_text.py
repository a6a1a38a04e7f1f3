import json
from dataclasses import replace

import pytest
import tiny
from rig import job
from tokenizers import Tokenizer, decoders, models

from exo_runner import chat
from exo_runner.language import Language, read_tokenizer
from exo_runner.text import TextStream


@pytest.fixture
def language(random_model):
    return Language(read_tokenizer(random_model), {}, 0, tiny.VOCABULARY)


def rendered(language, *messages, **settings):
    turns = [{"role": role, "content": content} for role, content in messages]
    tokens = chat.encode(replace(job(**settings).prompt, messages=turns), language)
    return language.tokenizer.decode(tokens)


@pytest.mark.parametrize(
    ("stops", "pieces", "released", "matched"),
    [
        ([], [b"\xe2\x82", b"\xac!"], ["", "€!"], None),
        ([], [b"a\xe2"], ["a\ufffd"], None),
        (["END"], [b"aE", b"N", b"Dz"], ["a", "", ""], "END"),
        (["END"], [b"aE", b"NE", b"N"], ["a", "EN", "EN"], None),
        (["cd", "b", ""], [b"abcd"], ["a"], "b"),
    ],
)
def test_text_is_released_only_once_it_is_certain(stops, pieces, released, matched):
    stream = TextStream(stops)
    fed = [stream.feed(piece, last=n == len(pieces)) for n, piece in enumerate(pieces, 1)]
    assert (fed, stream.matched) == (released, matched)


def test_every_byte_level_token_spells_its_byte(language):
    assert b"".join(language.spell(token) for token in range(256)) == bytes(range(256))
    assert language.spell(tiny.VOCABULARY + 5) == b""  # Heads are often padded.


def test_sentencepiece_tokens_keep_their_spaces_except_at_the_start(tmp_path):
    tokenizer = Tokenizer(models.BPE({"a": 0, "▁b": 1, "<0xE2>": 2}, []))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))

    spell = Language(read_tokenizer(tmp_path), {}, 0, 3).spell
    assert (spell(1, True), spell(1), spell(2)) == (b"b", b" b", b"\xe2")


def test_system_messages_merge_and_special_tokens_come_once(language):
    turns = [("system", "A"), ("user", "Hi"), ("system", ""), ("system", "B")]
    assert rendered(language, *turns) == "<s>[system]A\nB[user]Hi[assistant]"


def test_a_final_assistant_message_is_continued(language):
    assert rendered(language, ("user", "Hi"), ("assistant", "Oh")) == "<s>[user]Hi[assistant]Oh"


def test_templates_get_the_requests_date_and_thinking_switch(language):
    language.tokenizer.chat_template = (
        "{{ strftime_now('%d %b %Y') }} {{ enable_thinking }} {{ reasoning_effort }}"
    )
    text = rendered(language, ("user", "Hi"), date="2001-02-03", reasoning_effort="none")
    assert text == "03 Feb 2001 False none"


def test_a_model_without_a_template_gets_a_plain_transcript(language):
    language.tokenizer.has_chat_template = False
    assert rendered(language, ("user", "Hi")) == "<s>user: Hi\nassistant:"
