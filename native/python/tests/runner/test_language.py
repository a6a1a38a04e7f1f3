import json

import tiny
from tokenizers import Tokenizer, decoders, models, normalizers

from exo_runner.engines.mlx.tokenizer import read_tokenizer
from exo_runner.frontend.language import Language


def test_every_byte_level_token_spells_its_byte(language):
    assert b"".join(language.token_bytes(token) for token in range(256)) == bytes(range(256))
    assert language.all_token_bytes() == list(map(language.token_bytes, range(tiny.VOCABULARY)))
    assert language.token_bytes(tiny.VOCABULARY + 5) == b""  # Heads are often padded.


def test_sentencepiece_tokens_keep_their_spaces_except_at_the_start(tmp_path):
    pieces = {"a": 0, "▁b": 1, "<0xE2>": 2, "▁": 3, "b": 4, "\0": 5}
    tokenizer = Tokenizer(models.BPE(pieces, [("▁", "b")]))
    tokenizer.normalizer = normalizers.Prepend("▁")
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))

    language = Language(read_tokenizer(tmp_path), {}, 0, len(pieces))
    token_bytes = language.token_bytes
    assert (token_bytes(1, True), token_bytes(1), token_bytes(2)) == (b"b", b" b", b"\xe2")
    assert language.all_token_bytes()[:3] == [b"a", b" b", b"\xe2"]
    assert language.continuation("ba") == [4, 0]
