"""One job for an embedding model, from its texts to their vectors."""

from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.jobs import Checkpoint, Task
from exo_runner.protocol.messages import Finish, Job, Output
from exo_runner.protocol.pooling import EmbeddingEngine, Floats

from . import pooling


class Embeddings:
    def __init__(self, engine: EmbeddingEngine) -> None:
        self._engine = engine
        self._tokenizer = pooling.TextTokenizer(engine)

    def warm_up(self) -> None:
        self._engine.embed([[0, 0]])

    def prepare(self, job: Job, checkpoint: Checkpoint) -> tuple[Output, Task]:
        """Raises RejectedError."""
        if job.prompt.task != "embed":
            raise RejectedError("model", "this model only makes embeddings")
        if not job.prompt.texts:
            raise RejectedError("input", "there is no text to embed")
        texts = []
        for index, text in enumerate(job.prompt.texts, job.prompt.pooling.first):
            checkpoint()
            texts.append(self._tokens(job, text, f"input[{index}]"))
        return pooling.task_of(job, texts, self._engine.embed, _finish)

    def _tokens(self, job: Job, text: str, field: str) -> list[int]:
        engine, tokenizer = self._engine, self._tokenizer
        text = (engine.default_prompt + text).strip()
        own = tokenizer.tokens(
            text.lower() if engine.lower_case else text, field, keep_end=job.prompt.pooling.keep_end
        )
        limit, added = pooling.token_limit(engine, job), len(tokenizer.opening + tokenizer.closing)
        if limit <= added:
            raise pooling.no_room(added)
        if not job.prompt.truncate and (own.count + added > limit or not own.whole):
            raise pooling.too_long(field, own.count + added, limit, exact=own.whole)
        tokens = tokenizer.opening + own.cut(limit - added) + tokenizer.closing
        return tokenizer.checked(tokens, field)


def _finish(vectors: Floats, tokens: int) -> Finish:
    data = [vector.astype("<f4").tobytes() for vector in vectors]
    return Finish("stop", prompt_tokens=tokens, embeddings=data)
