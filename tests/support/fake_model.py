"""A scripted model that parses its prediction from the utterance.

The syntax is `[DOMAIN] INTENT [#ORDINAL] [SLOT=VALUE] [?REQUESTED_SLOT] [unsure]`, for example
`restaurant book #2 day=friday ?phone`.
"""

import shlex
from datetime import date
from types import SimpleNamespace

from tod_cli.core.dialogue_act import DialogueAct, Intent, TurnPrediction
from tod_cli.core.tracker_io import ModelCall, PredictionTrace
from tod_cli.dialogue.json_output import serialize_input_result
from tod_cli.dialogue.slash_commands import handle_input
from tod_cli.inference.protocols import ActPrediction, TurnEncoding

TODAY = date(2027, 3, 1)  # a Monday


class ScriptedModel:
    """A conversation model whose response decoder always generates `template`."""

    def __init__(self, kb, template=""):
        self.kb = kb
        self.template = template

    def track_turns(self, contexts, today):
        return [self._parse_utterance(context, today) for context in contexts]

    def predict_turns(self, contexts, today):
        return self.track_turns(contexts, today), list(map(TurnEncoding, contexts))

    def classify_acts(self, contexts, today):
        predictions, encodings = self.predict_turns(contexts, today)
        return [
            ActPrediction(prediction.domain, prediction.acts, encoding)
            for prediction, encoding in zip(predictions, encodings, strict=True)
        ]

    def predict_nbest(self, context, today, nbest_size, check_cancellation=None):
        """Return the parsed prediction, then alternatives that each omit one edit."""
        best = self._parse_utterance(context, today)
        nbest = [(best, 0.6)]
        for omitted in best.edits[:nbest_size]:
            edits = tuple(edit for edit in best.edits if edit != omitted)
            nbest.append((TurnPrediction(best.domain, edits), 0.1))
        return nbest

    def generate_templates(self, encodings, decoder_inputs):
        return [self.template] * len(encodings)

    def _parse_utterance(self, context, today):
        words = shlex.split(context.user_utterance)
        domain = words.pop(0) if words[0] in self.kb.schema.domains else context.active_domain
        intent, *arguments = words
        updates = {}
        ordinal = None
        requested_slots = []
        for argument in arguments:
            if "=" in argument:
                slot, _, value = argument.partition("=")
                updates[domain, slot] = value
            elif argument.startswith("#"):
                ordinal = int(argument[1:])
            elif argument.startswith("?"):
                requested_slots.append(argument[1:])
        is_uncertain = "unsure" in arguments
        confidence = 0.4 if is_uncertain else 1.0
        act = DialogueAct(Intent(intent), ordinal, tuple(requested_slots), confidence)
        edits = context.state.compute_edits(context.state.with_updates(updates))
        uncertain_edit = edits[0] if edits and is_uncertain else None
        model_call = ModelCall(context.format_text, edits)
        trace = PredictionTrace(self.kb.schema, context, today, (model_call,))
        return TurnPrediction(domain, edits, (act,), uncertain_edit, trace=trace)


def use_scripted_model(evaluation_context, monkeypatch):
    """Make every model that `evaluation_context` loads a `ScriptedModel` of its domain."""
    model_directory = SimpleNamespace(
        config=SimpleNamespace(checksums={"weights.safetensors": 1}),
        read_slot_keys=lambda: set(evaluation_context.kb.schema.get_state_keys()),
    )
    monkeypatch.setattr(
        "tod_cli.inference.model_directory.ModelDirectory.open", lambda name: model_directory
    )
    monkeypatch.setattr(
        "tod_cli.inference.loading.load_model", lambda _, kb, *args, **options: ScriptedModel(kb)
    )
    return evaluation_context


class ChatDriver:
    """A callable that sends lines to `chat`, and returns the last line's JSON record."""

    def __init__(self, chat):
        self.chat = chat

    def __call__(self, *lines):
        record = None
        for line in lines:
            record = serialize_input_result(self.chat, handle_input(self.chat, line))
        return record
