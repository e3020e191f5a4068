"""The BERT pair scorer (Lai et al. 2020): one forward pass for each candidate value.

    y = sigmoid(W h_CLS + b), for the input [CLS] system [SEP] user [SEP] slot = value [SEP]

A candidate with y >= 0.5 is set, and no slot is ever deleted. A request is a candidate too. No
weight is specific to a slot or a value, so one that is added to the schema needs no retraining.
`dontcare` is verbalized as a phrase, since the token means nothing to a pre-trained encoder.

Word embeddings are frozen. Training uses every positive candidate, and samples each negative with a
probability q. It subtracts log q from the logit, so that y is calibrated when all are scored.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from random import Random
from typing import NamedTuple, Self

import msgspec
import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from tod_cli.core.belief_state import SlotKey
from tod_cli.core.errors import TodError
from tod_cli.core.slot_value import DONT_CARE, OneOf, SlotValue
from tod_cli.core.text_normalization import fold_to_ascii, normalize_alphanumeric
from tod_cli.core.tracker_io import DialogueContext, TrainingExample
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.inference.model_config import ModelConfig
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.models.base import DefaultHyperparameters, Losses, ModelInitArguments, tokenize_words
from tod_cli.models.bert_encoder import BertTracker, BertTrackerConfig, load_bert_backbone
from tod_cli.models.legacy_formats import parse_network_config
from tod_cli.models.slot_tracker import SlotPredictions, ValueCandidate

DECISION_THRESHOLD = 0.5
MAX_CANDIDATES = 1000
MAX_SEGMENT_LENGTH = 100  # tokens
CANDIDATE_BATCH_SIZE = 64
REFERENCE_HIDDEN_SIZE = 384  # above it, the default learning rate is scaled down

# The expected number of negatives that a turn samples from each stratum of hard candidates.
HARD_NEGATIVE_COUNTS: dict[SlotKey | str, float] = {
    "mentioned": 3,
    "partly mentioned": 2,
    "dontcare": 4,
}
EASY_NEGATIVE_FACTOR = 0.3  # times the square root of the size of any other stratum

_DONT_CARE_TEXT = DONT_CARE.serialize()  # candidates hold values as `model.json` stores them
_AUTO_CLASS_NAME = "AutoModelForSequenceClassification"


class BertPairConfig(BertTrackerConfig, frozen=True):
    """The network config of the pair scorer."""

    # (domain, slot, value) from the training labels, for the slots with no values in the schema.
    labeled_values: list[tuple[str, str, str]] = msgspec.field(name="values")
    predicts_requests: bool = msgspec.field(name="requests")
    verbalizes_candidates: bool = msgspec.field(name="worded")  # false in formats 2 and 3


class Candidate(NamedTuple):
    """A slot value to score, or a request for the slot if `value` is None."""

    domain: str
    slot: str
    value: str | None


@dataclass(frozen=True, slots=True)
class BertPairFeatures:
    """A turn and its candidates in token ids. The other fields are parallel to `candidates`."""

    input_ids: list[int]
    candidates: Sequence[Candidate]
    candidate_ids: list[list[int]]
    labels: Sequence[bool] = ()
    sampling_probabilities: Sequence[float] = ()  # q, as if the candidate were a negative


class BertPairFeaturizer:
    """The enumerator, sampler and encoder of candidates."""

    def __init__(self, tokenizer: Tokenizer, config: BertPairConfig) -> None:
        self.tokenizer = tokenizer
        self.config = config
        self._candidate_cache: dict[KnowledgeBase, list[Candidate]] = {}

    def featurize(
        self, example: TrainingExample, gazetteer: Gazetteer, rng: Random
    ) -> BertPairFeatures:
        """Encode `example` with its positive candidates, and negatives sampled from `rng`."""
        edits = example.target.edits
        updates = [Candidate(*edit.key, edit.new) for edit in edits if edit.new]
        probabilities = dict.fromkeys(updates, 1.0)
        probabilities |= _compute_sampling_probabilities(
            self.get_candidates(gazetteer.kb), example.context
        )
        labels = _label_candidates(probabilities, updates, example)
        sampled = [
            candidate
            for candidate, is_positive in labels.items()
            if is_positive or rng.random() < probabilities[candidate]
        ]
        if not sampled:
            sampled = [rng.choice(list(labels))]
        return replace(
            self.encode_pairs(example.context, sampled, gazetteer.kb),
            labels=[labels[candidate] for candidate in sampled],
            sampling_probabilities=[probabilities[candidate] for candidate in sampled],
        )

    def encode_pairs(
        self, context: DialogueContext, candidates: Sequence[Candidate], kb: KnowledgeBase
    ) -> BertPairFeatures:
        """Encode the current turn of `context`, and the `candidates` of `kb`, with no labels."""
        input_ids = [self.config.bert.cls_token_id]
        input_ids += self._encode_segment(fold_to_ascii(context.system_response))
        input_ids += self._encode_segment(fold_to_ascii(context.user_utterance))
        candidate_ids = [
            self._encode_segment(self._verbalize_candidate(candidate, kb))
            for candidate in candidates
        ]
        return BertPairFeatures(input_ids, candidates, candidate_ids)

    def get_candidates(self, kb: KnowledgeBase) -> list[Candidate]:
        """Return every candidate of `kb`, or raise `TodError` if there are too many."""
        if kb not in self._candidate_cache:
            self._candidate_cache[kb] = self._enumerate_candidates(kb)
        return self._candidate_cache[kb]

    def _enumerate_candidates(self, kb: KnowledgeBase) -> list[Candidate]:
        candidates = []
        for key in kb.schema.get_state_keys():
            values = [_DONT_CARE_TEXT, *_get_known_values(kb, key)]
            for domain_name, slot_name, value in self.config.labeled_values:
                if (domain_name, slot_name) == key:
                    values.append(value)
            candidates += [Candidate(*key, value) for value in dict.fromkeys(values)]
        if self.config.predicts_requests:
            for domain in kb.schema.domains.values():
                candidates += [
                    Candidate(domain.name, slot.name, None) for slot in domain.requestable_slots
                ]
        if len(candidates) > MAX_CANDIDATES:
            raise TodError(
                "bert-pair runs one forward pass for each value, and this domain has "
                f"{len(candidates):,}; its limit is {MAX_CANDIDATES:,}. "
                "Use --arch trippy or mintl, which copy values."
            )
        return candidates

    def _encode_segment(self, text: str) -> list[int]:
        token_ids, _ = tokenize_words(self.tokenizer, text.split())
        return [*token_ids[:MAX_SEGMENT_LENGTH], self.config.bert.sep_token_id]

    def _verbalize_candidate(self, candidate: Candidate, kb: KnowledgeBase) -> str:
        slot_text = candidate.slot
        if self.config.verbalizes_candidates:
            slot = kb.schema.domains[candidate.domain].slots.get(candidate.slot)
            slot_text = slot.label if slot else slot_text
        if len(kb.schema.domains) > 1:
            slot_text = f"{candidate.domain} {slot_text}"
        slot_text = fold_to_ascii(slot_text)
        if not candidate.value:
            return f"request = {slot_text}"
        if self.config.verbalizes_candidates and candidate.value == _DONT_CARE_TEXT:
            return f"any {slot_text}, don't care"
        return f"{slot_text} = {fold_to_ascii(candidate.value)}"


class BertPair(BertTracker[BertPairFeatures]):
    """A cross-encoder that scores each pair of a turn and a candidate."""

    default_hyperparameters = DefaultHyperparameters(
        learning_rate=1e-4, epochs=4, batch_size=4, backbone="cross-encoder/ms-marco-MiniLM-L6-v2"
    )
    network_config: BertPairConfig
    featurizer: BertPairFeaturizer

    def __init__(self, config: ModelConfig, tokenizer: Tokenizer) -> None:
        super().__init__(config, tokenizer)
        self.network_config = parse_network_config(config, BertPairConfig)
        self.featurizer = BertPairFeaturizer(tokenizer, self.network_config)
        self.bert = self.network_config.bert.build_model(_AUTO_CLASS_NAME, num_labels=1)

    @classmethod
    def from_dataset(cls, arguments: ModelInitArguments) -> Self:
        """Create a model from the backbone of `arguments`."""
        encoder_config, backbone, tokenizer = load_bert_backbone(
            arguments, _AUTO_CLASS_NAME, num_labels=1
        )
        network_config = BertPairConfig(
            encoder_config, labeled_values=[], predicts_requests=False, verbalizes_candidates=True
        )
        model = cls(arguments.build_model_config(network_config), tokenizer)
        model.bert.load_state_dict(backbone.state_dict())
        return model

    def prepare_for_training(self, arguments: ModelInitArguments) -> None:
        """Add candidates for the values and requests that the corpus in `arguments` labels."""
        kb = arguments.kb
        open_slots = {key for key in kb.schema.get_state_keys() if not _get_known_values(kb, key)}
        labels = [example.target for example, _ in arguments.examples if not example.is_synthetic]
        labeled_values = []
        for label in labels:
            for edit in label.edits:
                if edit.new and edit.key in open_slots:
                    labeled_values.append((*edit.key, edit.new))
        self.add_candidates(labeled_values, requests=any(label.requests for label in labels))
        self.featurizer.get_candidates(kb)  # raises if there are too many

    def add_candidates(self, values: Iterable[tuple[str, str, str]], *, requests: bool) -> None:
        """Add the (domain, slot, value) triples in `values`, and all requests if `requests`."""
        self.network_config = msgspec.structs.replace(
            self.network_config,
            labeled_values=sorted({*self.network_config.labeled_values, *values}),
            predicts_requests=self.network_config.predicts_requests or requests,
        )
        shape = msgspec.to_builtins(self.network_config)
        self.config = msgspec.structs.replace(self.config, architecture_config=shape)
        self.featurizer = BertPairFeaturizer(self.tokenizer, self.network_config)

    def get_default_learning_rate(self) -> float:
        """Return the default learning rate, reduced in proportion for a wider backbone."""
        scale = min(1.0, REFERENCE_HIDDEN_SIZE / int(self.bert.config.hidden_size))
        return self.default_hyperparameters.learning_rate * scale

    def estimate_seconds_per_turn(self, kb: KnowledgeBase) -> float:
        """Estimate a laptop's inference time, which grows with the candidates of `kb`."""
        parameter_count = sum(item.numel() for item in self.parameters() if item.requires_grad)
        return len(self.featurizer.get_candidates(kb)) * parameter_count * 7e-10

    def forward(self, batch: Sequence[BertPairFeatures]) -> Losses:
        """Return the binary cross-entropy, summed over the candidates of `batch`."""
        return self.compute_losses(batch, self.compute_logits(batch))

    def compute_logits(self, batch: Sequence[BertPairFeatures]) -> Tensor:
        """Return one logit for each candidate of each turn in `batch`, as [pairs]."""
        sequences = []
        segment_ids = []
        for features in batch:
            for candidate_ids in features.candidate_ids:
                sequences.append(features.input_ids + candidate_ids)
                segment_ids.append([0] * len(features.input_ids) + [1] * len(candidate_ids))
        input_ids, attention_mask = self.pad_sequences(sequences, self.pad_token_id)
        inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
        if self.network_config.bert.numeric_options.get("type_vocab_size", 0) > 1:
            inputs["token_type_ids"], _ = self.pad_sequences(segment_ids)
        logits: Tensor = self.bert(**inputs).logits[:, 0].float()
        return logits

    def compute_losses(self, batch: Sequence[BertPairFeatures], logits: Tensor) -> Losses:
        """Return the loss of `logits` on the labels of `batch`, with the log q correction."""
        labels: list[float] = []
        q: list[float] = []
        for features in batch:
            labels += map(float, features.labels)
            q += features.sampling_probabilities
        logits = logits - self.to_tensor(q).log()
        loss = binary_cross_entropy_with_logits(logits, self.to_tensor(labels), reduction="sum")
        return {"pairs": loss}

    def predict_slots(
        self, contexts: Sequence[DialogueContext], gazetteer: Gazetteer
    ) -> list[SlotPredictions]:
        """Score every candidate of `gazetteer`'s knowledge base against each of `contexts`."""
        return [self._predict_turn(context, gazetteer.kb) for context in contexts]

    def _predict_turn(self, context: DialogueContext, kb: KnowledgeBase) -> SlotPredictions:
        candidates = self.featurizer.get_candidates(kb)
        logits = [
            self.compute_logits([self.featurizer.encode_pairs(context, chunk, kb)])
            for chunk in batched(candidates, CANDIDATE_BATCH_SIZE, strict=False)
        ]
        probabilities = torch.cat(logits).sigmoid().tolist()
        ranked = sorted(zip(probabilities, candidates, strict=True), key=lambda pair: -pair[0])
        values_by_slot: dict[SlotKey, list[ValueCandidate]] = {}
        requested_slots = []
        for y, (domain, slot, value) in ranked:
            key = (domain, slot)
            if value is None:
                if y >= DECISION_THRESHOLD:
                    requested_slots.append(slot)
            elif key not in values_by_slot:
                update = ValueCandidate(SlotValue.parse(value), y)
                carryover = ValueCandidate(context.state.get_value(key), 1 - y)
                is_accepted = y >= DECISION_THRESHOLD
                values_by_slot[key] = [update, carryover] if is_accepted else [carryover, update]
        if not self.network_config.predicts_requests:
            return SlotPredictions(values_by_slot)
        return SlotPredictions(values_by_slot, tuple(dict.fromkeys(requested_slots)))


def _label_candidates(
    candidates: Iterable[Candidate], updates: Sequence[Candidate], example: TrainingExample
) -> dict[Candidate, bool]:
    """Label `candidates`, omitting carried-over values, for which either label is correct."""
    gold_state = example.gold_state
    user_text = normalize_alphanumeric(example.context.user_utterance)
    labels = {}
    for candidate in candidates:
        if candidate.value is None:
            labels[candidate] = candidate.slot in (example.target.requests or ())
        elif gold_state.get((candidate.domain, candidate.slot)) != candidate.value:
            labels[candidate] = False
        elif candidate in updates or normalize_alphanumeric(candidate.value) in user_text:
            labels[candidate] = True
    return labels


def _compute_sampling_probabilities(
    candidates: Sequence[Candidate], context: DialogueContext
) -> dict[Candidate, float]:
    """Return q for each of `candidates`. It is highest for those that `context` mentions."""
    turn_text = normalize_alphanumeric(context.system_response + context.user_utterance)
    user_words = set(map(normalize_alphanumeric, context.user_utterance.split()))

    def get_stratum(candidate: Candidate) -> SlotKey | str:
        if candidate.value == _DONT_CARE_TEXT:
            return "dontcare"
        if normalize_alphanumeric(candidate.value or candidate.slot) in turn_text:
            return "mentioned"
        if not candidate.value:
            return "request"
        if user_words.intersection(candidate.value.split()):
            return "partly mentioned"
        return candidate.domain, candidate.slot

    strata = {candidate: get_stratum(candidate) for candidate in candidates}
    probability_by_stratum = {}
    for stratum, size in Counter(strata.values()).items():
        expected_count = HARD_NEGATIVE_COUNTS.get(stratum, EASY_NEGATIVE_FACTOR * math.sqrt(size))
        probability_by_stratum[stratum] = min(1.0, expected_count / size)
    return {candidate: probability_by_stratum[stratum] for candidate, stratum in strata.items()}


def _get_known_values(kb: KnowledgeBase, key: SlotKey) -> list[str]:
    """Return the values that the schema or the table of `kb` lists for the slot `key`."""
    domain_name, slot_name = key
    slot = kb.schema.domains[domain_name].slots[slot_name]
    if slot.value_type.is_parsed and not slot.values:
        return []
    return [OneOf((literal,)).serialize() for literal in kb.get_matcher(domain_name, slot).values]
