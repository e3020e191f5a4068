"""Recording what a MinTL model decodes: each turn's input, and the length of each output."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

from tod_cli.inference.mintl.decoding import ConstrainedDecoder, EncoderOutput, Grammar
from tod_cli.inference.mintl.onnx_backend import Array


@dataclass(slots=True)
class TurnWorkload:
    """One turn's encoder input, and the token count of each sequence decoded from it."""

    input_ids: list[int]
    output_lengths: list[int] = field(default_factory=list)


@contextmanager
def record_workloads() -> Iterator[list[TurnWorkload]]:
    """Yield a list that gains a workload for each turn that is decoded inside the block."""
    workloads: list[TurnWorkload] = []
    # A workload references its input list, so that list's id() is never reused.
    workloads_by_input: dict[int, TurnWorkload] = {}
    original_decode = ConstrainedDecoder.decode

    def decode_and_record(
        search: ConstrainedDecoder,
        decoder: str,
        turns: Sequence[EncoderOutput],
        start_embeddings: Array,
        grammars: Sequence[Grammar[Any]],
        *options: Any,
    ) -> list[Any]:
        counting_grammars = []
        for turn, grammar in zip(turns, grammars, strict=True):
            input_key = id(turn.input_ids)
            if input_key not in workloads_by_input:
                workloads.append(TurnWorkload(turn.input_ids))
                workloads_by_input[input_key] = workloads[-1]
            counting_grammars.append(_count_tokens(grammar, workloads_by_input[input_key]))
        return original_decode(
            search, decoder, turns, start_embeddings, counting_grammars, *options
        )

    with mock.patch.object(ConstrainedDecoder, original_decode.__name__, decode_and_record):
        yield workloads


def _count_tokens[Parsed](grammar: Grammar[Parsed], workload: TurnWorkload) -> Grammar[Parsed]:
    """Delegate to `grammar`, and append its token count to the output lengths of `workload`."""
    output_index = len(workload.output_lengths)
    workload.output_lengths.append(0)
    allowed_ids = next(grammar)
    while True:
        workload.output_lengths[output_index] += 1
        step = yield allowed_ids
        try:
            allowed_ids = grammar.send(step)
        except StopIteration as stop:
            parsed: Parsed = stop.value
            return parsed
