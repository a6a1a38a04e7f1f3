"""One job for a reranker, from a query and its documents to their scores."""

from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.jobs import Checkpoint, Task
from exo_runner.protocol.messages import Finish, Job, Output
from exo_runner.protocol.pooling import Floats, Pair, PairFrame, RerankEngine

from . import pooling
from .pooling import Tokens


class Reranker:
    def __init__(self, engine: RerankEngine) -> None:
        self._engine = engine
        markup = "" if isinstance(engine.pairing, PairFrame) else engine.pairing("", "", "")
        self._tokenizer = pooling.TextTokenizer(engine, markup)

    def warm_up(self) -> None:
        self._engine.score([Pair([0, 0], 1)])

    def prepare(self, job: Job, checkpoint: Checkpoint) -> tuple[Output, Task]:
        """Raises RejectedError."""
        if job.prompt.task != "rerank":
            raise RejectedError("model", "this model only ranks documents")
        if not job.prompt.texts:
            raise RejectedError("documents", "there is no document to rank")
        options = job.prompt.pooling
        instruction, asked = options.instruction or self._engine.default_prompt, options.query
        if isinstance(self._engine.pairing, PairFrame):
            asked = instruction + asked  # As sentence-transformers does with a prompt.
        query = self._tokenizer.tokens(asked, "query", keep_end=options.keep_end)
        query = query.at_most(options.max_query_tokens)
        added = len(self._join(instruction, [], [], "instruction"))
        if added + 2 > self._engine.context_length:
            raise RejectedError("instruction", "leaves no room in the model's context")

        pairs = []
        for index, text in enumerate(job.prompt.texts, options.first):
            checkpoint()
            field = f"documents[{index}]"
            document = self._tokenizer.tokens(text, field, keep_end=options.keep_end)
            document = document.at_most(options.max_document_tokens)
            pairs.append(self._fit(job, instruction, added, query, document, field))
        return pooling.task_of(job, pairs, self._engine.score, _finish)

    def _fit(
        self, job: Job, instruction: str, added: int, query: Tokens, document: Tokens, field: str
    ) -> Pair:
        """Cuts the longer of the two first, as Transformers does."""
        limit, whole = pooling.token_limit(self._engine, job), query.whole and document.whole
        count = added + query.count + document.count
        if not job.prompt.truncate and (count > limit or not whole):
            raise pooling.too_long(field, count, limit, exact=whole, beside=" with the query")
        room = limit - added
        while room >= 2:
            if len(query.ids) <= len(document.ids):
                for_query = min(len(query.ids), room // 2)
            else:
                for_query = room - min(len(document.ids), room // 2)
            parts = query.cut(for_query), document.cut(room - for_query)
            pair = self._join(instruction, *parts, field)
            if len(pair) <= limit:
                self._tokenizer.checked(pair.tokens, field)
                return pair
            room -= len(pair) - limit  # A text can take more tokens inside the template.
        raise pooling.no_room(added)

    def _join(self, instruction: str, query: list[int], document: list[int], field: str) -> Pair:
        pairing = self._engine.pairing
        if isinstance(pairing, PairFrame):
            first = pairing.opening + query + pairing.middle
            return Pair(first + document + pairing.closing, len(first))
        # Tokens can span the template and a text, so the prompt is tokenized as a whole.
        texts = instruction, self._text(query), self._text(document)
        prompt = pairing(*map(self._tokenizer.control_tokens.escape, texts))
        return Pair(self._tokenizer.of_escaped(prompt, field))

    def _text(self, tokens: list[int]) -> str:
        text: str = self._engine.tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
        return text.strip("\ufffd")  # A cut may have divided a character.


def _finish(logits: Floats, tokens: int) -> Finish:
    return Finish("stop", prompt_tokens=tokens, scores=logits.tolist())
