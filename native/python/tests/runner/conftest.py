import mlx.core as mx
import pytest
import tiny

from exo_runner.engines.mlx.tokenizer import read_tokenizer
from exo_runner.frontend.language import Language
from exo_runner.scheduler.chunking import ChunkSizer


@pytest.fixture(scope="session", autouse=True)
def _on_the_cpu():
    mx.set_default_device(mx.cpu)
    mx.disable_compile()  # On a CPU it runs the C++ compiler, for seconds, in every new family.


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    return tiny.write_model(tmp_path_factory.mktemp("random"), "mistral")


@pytest.fixture
def language(random_model):
    return Language(read_tokenizer(random_model), {"eos_token_id": tiny.END}, 0, tiny.VOCABULARY)


@pytest.fixture(scope="session")
def alphabet_model(tmp_path_factory):
    return tiny.write_alphabet_model(tmp_path_factory.mktemp("alphabet"))


@pytest.fixture
def steady_chunks(monkeypatch):
    """A slow machine would cut prompts finer, and so change which sequences meet in a step."""
    monkeypatch.setattr(ChunkSizer, "observe", lambda *_: None)
