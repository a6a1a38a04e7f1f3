"""What one rank's caches hold, and the hidden states that it sent to the next rank.

With those, a rank that replaces the next rebuilds its own layers' KV while this one computes
nothing. Petals recovers in the same way. And since every rank can say what it holds, rank 0's index
of the prefix cache can be made again.
"""

import itertools
import math
from dataclasses import dataclass, field

from msgspec.structs import replace

from exo_runner.protocol import kv
from exo_runner.protocol.ranks import Step, Tensor

# A token's hidden state, if it was computed here. Sequences and spans share the same objects.
_Outputs = list[bytes | None]


@dataclass
class _Sequence:
    salt: str
    # These may go beyond what has been computed, which is as long as `outputs`.
    keys: list[int]
    outputs: _Outputs = field(default_factory=list)
    saved_state: int | None = None
    importing: bool = False


class Journal:
    def __init__(self, dtype: str, shape: tuple[int, ...]) -> None:
        """These are of one token's hidden state."""
        self._dtype, self._shape = dtype, shape
        self.token_bytes = math.prod(shape) * (4 if dtype == "float32" else 2) if shape else 0
        self._sequences: dict[int, _Sequence] = {}
        self._items: dict[int, kv.Describe] = {}
        self._spans: dict[int, _Outputs] = {}

    def apply(self, operations: list[kv.Operation], rank: int) -> list[kv.EngineOperation]:
        """Follows the operations, and returns those that this rank's engine has to carry out."""
        own: list[kv.EngineOperation] = []
        for each in operations:
            if isinstance(each, kv.Only) and rank not in each.ranks:
                continue
            operation = each.operation if isinstance(each, kv.Only) else each
            self._follow(operation)
            if isinstance(operation, kv.ExportItem):
                if operation.description.item in self._items:
                    outputs = _known_end(self._spans.get(operation.description.item, []))
                    own.append(replace(operation, outputs=outputs))
            elif not isinstance(operation, kv.Begin | kv.Describe):
                own.append(operation)
        return own

    def record(self, step: Step) -> None:
        """After a forward pass, whose output covers the last positions of each row, if any."""
        count = step.hidden.shape[1] if step.hidden else 0
        data = step.hidden.data if step.hidden else memoryview(b"")
        size = len(data) // max(count * len(step.sequences), 1)
        for row, (number, tokens) in enumerate(zip(step.sequences, step.tokens, strict=True)):
            sequence, places = self._sequences[number], range(row * count, (row + 1) * count)
            sequence.keys += tokens[len(sequence.keys) - len(sequence.outputs) :]
            sequence.outputs += [None] * (len(tokens) - count)
            sequence.outputs += [bytes(data[i * size : (i + 1) * size]) for i in places]

    def replay(self, step: Step) -> Tensor:
        """What this rank sent when it computed the step's tokens."""
        [number], [tokens] = step.sequences, step.tokens
        held = self._sequences[number].outputs[step.position : step.position + len(tokens)]
        if len(outputs := _known_end(held)) != len(tokens):
            raise LookupError("rank 0 asks for hidden states that this rank does not have")
        return Tensor(self._dtype, (1, len(tokens), *self._shape), memoryview(b"".join(outputs)))

    def add(self, description: kv.Describe, outputs: list[bytes]) -> None:
        """For an item that has come from another generation."""
        if outputs and len(outputs[0]) != self.token_bytes:
            outputs = []  # They travelled in another type there.
        self._items[description.item] = description
        unknown: _Outputs = [None] * (len(description.keys) - len(outputs))
        self._spans[description.item] = [*unknown, *outputs]

    def unfinished(self) -> list[kv.Operation]:
        """The operations that undo what an interrupted generation has left half done."""
        undoing: list[kv.Operation] = []
        for number, sequence in self._sequences.items():
            if sequence.importing:
                undoing.append(kv.EndImport(number, 0))
            if sequence.saved_state is not None:
                undoing.append(kv.Rollback(number, len(sequence.outputs) - sequence.saved_state))
        return undoing

    def inventory(self) -> kv.Inventory:
        def holding(description: kv.Describe, outputs: _Outputs) -> kv.Holding:
            end = description.start + len(description.keys)
            return kv.Holding(description, end - len(_known_end(outputs)))

        return kv.Inventory(
            [holding(each, self._spans.get(item, [])) for item, each in self._items.items()],
            [
                holding(kv.Describe(number, None, s.salt, 0, s.keys[: len(s.outputs)]), s.outputs)
                for number, s in self._sequences.items()
            ],
        )

    def _follow(self, operation: kv.Operation) -> None:
        sequences = self._sequences
        match operation:
            case kv.Begin(number, salt, keys):
                sequences[number] = _Sequence(salt, keys.copy())
            case kv.Drop(number):
                sequences.pop(number, None)
            case kv.SaveState(number):
                sequences[number].saved_state = len(sequences[number].outputs)
            case kv.Rollback(number, tokens):
                sequence = sequences[number]
                length, sequence.saved_state = max(len(sequence.outputs) - tokens, 0), None
                del sequence.outputs[length:], sequence.keys[length:]
            case kv.Describe(item):
                self._items[item] = operation
            case kv.Lend(item, number, start, end):
                both = itertools.zip_longest(
                    sequences[number].outputs[start:end], self._spans.get(item, [])
                )
                self._spans[item] = [new or old for new, old in both]
            case kv.Restore(number, spans, _, length):
                sequences[number].outputs = [o for item in spans for o in self._spans[item]][
                    :length
                ]
            case kv.Forget(item):
                self._items.pop(item, None)
                self._spans.pop(item, None)
            case kv.BeginImport(number) | kv.LoadBlocks(number):
                sequences[number].importing = True
            case kv.EndImport(number, length):
                sequences[number].importing = False
                sequences[number].outputs += [None] * (length - len(sequences[number].outputs))


def _known_end(outputs: _Outputs) -> list[bytes]:
    """Those after the last one that is missing."""
    known = list(itertools.takewhile(bool, reversed(outputs)))
    return [each for each in reversed(known) if each]
