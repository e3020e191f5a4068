"""Decoding a turn's Lev: the greedy pass, alternatives on demand, and their post-processing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial

from tod_cli.core.belief_state import Edit
from tod_cli.core.dialogue_act import TurnPrediction
from tod_cli.core.tracker_io import DialogueContext, ModelCall, PredictionTrace
from tod_cli.inference.mintl.decoding import ConstrainedDecoder, Drafts, EncoderOutput, Grammar
from tod_cli.inference.mintl.grammar import DecodedLev, build_lev_grammar
from tod_cli.inference.mintl.nbest import Hypothesis, Steps, record_hypothesis
from tod_cli.inference.mintl.serialization import SequenceSerializer
from tod_cli.inference.mintl.speculative_drafts import build_lev_drafts
from tod_cli.inference.mintl.tokenizer import SpecialToken
from tod_cli.inference.postprocessing import (
    RERANK_CANDIDATE_COUNT,
    Capability,
    PostprocessingInput,
    Postprocessor,
    apply_postprocessors,
    drop_no_op_edits,
)
from tod_cli.inference.protocols import CancellationCheck, NBestList, ignore_cancellation

# Every hypothesis has the first; only the greedy one may be replaced by decoding again.
_HYPOTHESIS_CAPABILITIES = Capability.SURFACE_VALUES | Capability.DOMAIN_PREDICTION
_GREEDY_CAPABILITIES = _HYPOTHESIS_CAPABILITIES | Capability.REDECODING


@dataclass(frozen=True, slots=True)
class LevDecoder:
    """The encoder and the Lev decoder of one model, for one knowledge base."""

    decoder: ConstrainedDecoder
    serializer: SequenceSerializer
    postprocessors: Sequence[Postprocessor]

    def decode_turns(
        self,
        contexts: Sequence[DialogueContext],
        today: date,
        *,
        with_act: bool,
        check_cancellation: CancellationCheck = ignore_cancellation,
    ) -> list[TurnHypotheses]:
        """Encode each of `contexts` and decode it greedily, `with_act` or up to the Lev's end."""
        encoder_outputs = self.decoder.encode(list(map(self.serializer.encode_input, contexts)))
        turns = [
            TurnHypotheses(self, context, today, encoder_output, with_act, check_cancellation)
            for context, encoder_output in zip(contexts, encoder_outputs, strict=True)
        ]
        # Every command uses these drafts, so that all round their floating-point sums alike.
        drafts = [
            [*build_lev_drafts(self.serializer, turn.context), turn.encoder_output.input_ids]
            for turn in turns
        ]
        hypotheses = self.decode(encoder_outputs, [turn.build_grammar() for turn in turns], drafts)
        for turn, hypothesis in zip(turns, hypotheses, strict=True):
            turn.greedy = hypothesis
        return turns

    def decode(
        self,
        encoder_outputs: Sequence[EncoderOutput],
        grammars: Sequence[Grammar[Hypothesis]],
        drafts: Sequence[Drafts] | None = None,
    ) -> list[Hypothesis]:
        """Run the Lev decoder on each of `encoder_outputs`, under its entry in `grammars`."""
        start_embeddings = self.decoder.backend.embedding[[SpecialToken.START] * len(grammars)]
        return self.decoder.decode("lev", encoder_outputs, start_embeddings, grammars, drafts)


@dataclass(slots=True)
class TurnHypotheses:
    """The decodings of one turn, each made at most once. This is MinTL's `Redecoder`."""

    lev_decoder: LevDecoder
    context: DialogueContext
    today: date
    encoder_output: EncoderOutput
    with_act: bool
    check_cancellation: CancellationCheck
    greedy: Hypothesis = field(init=False)
    _alternatives: NBestList = field(default_factory=list, init=False)
    _copy_only: tuple[TurnPrediction, float] | None = field(default=None, init=False)

    def build_grammar(self, prefix: Steps = (), *, copy_only: bool = False) -> Grammar[Hypothesis]:
        """Return this turn's grammar, forced to start with `prefix`."""
        grammar = build_lev_grammar(
            self.lev_decoder.serializer,
            self.encoder_output.input_ids,
            with_act=self.with_act,
            copy_only=copy_only,
        )
        return record_hypothesis(grammar, prefix, self.check_cancellation)

    def select_best(self) -> TurnPrediction:
        """Run every post-processor on the greedy hypothesis, and return it with its trace."""
        serializer = self.lev_decoder.serializer
        raw_prediction = self._build_raw_prediction(self.greedy.lev)
        render_input = partial(serializer.tokenizer.format_tokens, self.encoder_output.input_ids)
        model_call = ModelCall(render_input, raw_prediction.edits)
        trace = PredictionTrace(serializer.kb.schema, self.context, self.today, (model_call,))
        prediction = self._postprocess(replace(raw_prediction, trace=trace), _GREEDY_CAPABILITIES)
        return self._convert_to_state_edits(prediction)

    def build_nbest(self, nbest_size: int) -> NBestList:
        """Return the best prediction, then up to `nbest_size` others by falling probability.

        Hypotheses with the same edits are merged, and their probabilities summed.
        """
        if nbest_size:
            self.decode_alternatives(max(nbest_size, RERANK_CANDIDATE_COUNT))
        best = self.select_best()
        greedy_prediction, greedy_probability = self._score_hypothesis(self.greedy)
        candidates = [(greedy_prediction, greedy_probability), *self._alternatives]
        # A copy-only decoding that leaves the greedy edits selected was rejected.
        if self._copy_only and best.edits != self._convert_to_state_edits(greedy_prediction).edits:
            candidates.append(self._copy_only)
        predictions = {frozenset(best.edits): best}
        probabilities: dict[frozenset[Edit], float] = defaultdict(float)
        for candidate, probability in candidates:
            prediction = self._convert_to_state_edits(candidate)
            predictions.setdefault(frozenset(prediction.edits), prediction)
            probabilities[frozenset(prediction.edits)] += probability
        first, *others = [(predictions[edits], probabilities[edits]) for edits in predictions]
        others.sort(key=lambda scored: -scored[1])
        return [first, *others[:nbest_size]]

    def decode_alternatives(self, count: int) -> NBestList:
        """Return up to `count` decodings that each leave the greedy one at one token."""
        prefixes = self.greedy.find_alternative_prefixes(count)
        grammars = [self.build_grammar(prefix) for prefix in prefixes[len(self._alternatives) :]]
        hypotheses = self.lev_decoder.decode([self.encoder_output] * len(grammars), grammars)
        self._alternatives += map(self._score_hypothesis, hypotheses)
        return self._alternatives[:count]

    def decode_copy_only(self) -> TurnPrediction:
        """Decode with each value constrained to the token bigrams of the input and schema."""
        grammar = self.build_grammar(copy_only=True)
        [hypothesis] = self.lev_decoder.decode([self.encoder_output], [grammar])
        self._copy_only = self._score_hypothesis(hypothesis)
        return self._copy_only[0]

    def _score_hypothesis(self, hypothesis: Hypothesis) -> tuple[TurnPrediction, float]:
        raw_prediction = self._build_raw_prediction(hypothesis.lev)
        return self._postprocess(raw_prediction, _HYPOTHESIS_CAPABILITIES), hypothesis.probability

    def _postprocess(self, prediction: TurnPrediction, capabilities: Capability) -> TurnPrediction:
        step_input = PostprocessingInput(
            self.lev_decoder.serializer.kb, self.context, self.today, self
        )
        return apply_postprocessors(
            self.lev_decoder.postprocessors, capabilities, prediction, step_input
        )

    def _build_raw_prediction(self, lev: DecodedLev) -> TurnPrediction:
        edits = tuple(
            Edit.from_values(key, self.context.state.get_value(key), value, probability)
            for key, (value, probability) in lev.values.items()
        )
        return TurnPrediction(lev.domain, edits, (lev.act,) if lev.act else ())

    def _convert_to_state_edits(self, prediction: TurnPrediction) -> TurnPrediction:
        """Drop restated values. A model that decodes the full state deletes what it omits."""
        edits = {}
        if self.lev_decoder.decoder.backend.config.decodes_full_state:
            edits = {key: Edit(*key, old, None, 1.0) for key, old in self.context.state.items()}
        edits.update((edit.key, edit) for edit in prediction.edits)
        return replace(prediction, edits=drop_no_op_edits(edits.values()))
