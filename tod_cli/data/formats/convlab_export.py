"""Converting dialogues to ConvLab-3's unified format, with an ontology that covers them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from tod_cli.core.belief_state import SlotKey, State
from tod_cli.core.dialogue import Dialogue
from tod_cli.core.errors import TodError
from tod_cli.core.text_normalization import normalize_alphanumeric
from tod_cli.data.formats import multiwoz
from tod_cli.data.formats.convlab import EXPORTER
from tod_cli.data.formats.native import drop_none_values
from tod_cli.data.preprocessing.label_normalization import SPELLINGS_KEY
from tod_cli.data.splits import SPLIT_KEY, get_split

# ConvLab-3's names for MultiWOZ's slots, keyed by the letters of any other spelling.
_SLOT_NAMES = {
    **dict.fromkeys(("leave", "leaveat"), "leave at"),
    **dict.fromkeys(("arrive", "arriveby"), "arrive by"),
    **dict.fromkeys(("id", "trainid"), "train id"),
    **dict.fromkeys(("car", "cartype"), "type"),
    **dict.fromkeys(("fee", "entrancefee"), "entrance fee"),
    **dict.fromkeys(("ref", "reference"), "ref"),
    "pricerange": "price range",
}
_NO_DIALOGUE_ACTS: dict[str, list[Any]] = {"categorical": [], "non-categorical": [], "binary": []}


class ConvLabConverter:
    """Convert `dialogues` to one data set, called `dataset_name` or else named by its slots."""

    def __init__(self, dialogues: Sequence[Dialogue], dataset_name: str | None = None) -> None:
        self._dialogues = dialogues
        labeled_keys: dict[SlotKey, None] = {}
        for dialogue in dialogues:
            labeled_keys |= dict.fromkeys(_list_labeled_keys(dialogue))
        self._is_multiwoz = multiwoz.get_slot_keys().issuperset(labeled_keys)
        state_keys = multiwoz.load_schema().get_state_keys() if self._is_multiwoz else labeled_keys
        self._slot_names = {key: self._get_state_slot_name(key) for key in state_keys}
        default_name = "multiwoz21" if self._is_multiwoz else "tod"
        self._dataset_name = _remove_id_separator(dataset_name or default_name)

    def iter_records(self) -> Iterator[dict[str, Any]]:
        """Yield one element of `dialogues.json` for each dialogue, in order."""
        split_sizes = Counter[str]()
        for dialogue in self._dialogues:
            if not dialogue.turns and dialogue.opening is None:
                raise TodError(
                    f"Dialogue {dialogue.id} has no utterance, which ConvLab-3 does not allow. "
                    "Remove it, or use --format tod."
                )
            split = _get_split_name(dialogue)
            goal = self._convert_goal(dialogue)
            state_domains = [domain for domain, _ in _list_labeled_keys(dialogue)]
            yield {
                "dataset": self._dataset_name,
                SPLIT_KEY: split,
                "dialogue_id": f"{self._dataset_name}-{split}-{split_sizes[split]}",
                "original_id": dialogue.id,
                "exported_by": EXPORTER,
                "domains": list(dict.fromkeys([*state_domains, *goal["inform"]])),
                "goal": goal,
                **drop_none_values(spellings=dialogue.extra.get(SPELLINGS_KEY)),
                "turns": self._convert_turns(dialogue),
            }
            split_sizes[split] += 1

    def build_ontology(self) -> dict[str, Any]:
        """Return `ontology.json`: every slot of a state or a goal, as non-categorical."""
        empty_state = self._convert_state(State())
        slots_by_domain = {domain: dict(slots) for domain, slots in empty_state.items()}
        for dialogue in self._dialogues:
            goal = self._convert_goal(dialogue)
            for domain, slots in (*goal["inform"].items(), *goal["request"].items()):
                slots_by_domain.setdefault(domain, {}).update(slots)
        domains = {}
        for domain, slots in slots_by_domain.items():
            definitions = {slot: _define_slot(domain, slot) for slot in slots}
            domains[domain] = {"description": domain, "slots": definitions}
        return {
            "exported_by": EXPORTER,
            "domains": domains,
            "intents": {},
            "state": empty_state,
            "dialogue_acts": _NO_DIALOGUE_ACTS,
        }

    def _convert_turns(self, dialogue: Dialogue) -> list[dict[str, Any]]:
        utterances: list[dict[str, Any]] = []

        def add_utterance(speaker: str, text: str | None, **annotations: Any) -> None:
            if text is not None:
                utterance = {"speaker": speaker, "utterance": text, "utt_idx": len(utterances)}
                utterances.append(
                    utterance | drop_none_values(dialogue_acts=_NO_DIALOGUE_ACTS, **annotations)
                )

        add_utterance("system", dialogue.opening)
        for number, turn in enumerate(dialogue.turns, start=1):
            state = None if turn.state is None else self._convert_state(turn.state)
            add_utterance("user", turn.user, state=state)
            # Speakers must alternate, so only the last system response may be absent.
            response = turn.system if number == len(dialogue.turns) else turn.system or ""
            add_utterance("system", response, booked=multiwoz.get_turn_bookings(turn) or None)
        return utterances

    def _convert_state(self, state: State) -> dict[str, dict[str, str]]:
        values = dict(state.items())
        nested_state: dict[str, dict[str, str]] = {}
        for key, slot_name in self._slot_names.items():
            nested_state.setdefault(key[0], {})[slot_name] = values.get(key, "")
        return nested_state

    def _convert_goal(self, dialogue: Dialogue) -> dict[str, Any]:
        goal = dialogue.extra.get("goal")
        converted_goal: dict[str, Any] = {"description": "", "inform": {}, "request": {}}
        if not isinstance(goal, dict):
            return converted_goal
        for domain, sections in goal.items():
            if not isinstance(sections, dict) or {"info", "book", "reqt"}.isdisjoint(sections):
                continue
            constraints = {}
            for slot, value in _iter_constraints(sections.get("info")):
                constraints[self._get_goal_slot_name(domain, slot)] = value
            for slot, value in _iter_constraints(sections.get("book")):
                constraints[f"book {slot}"] = value
            requests = sections.get("reqt")
            requests = requests if isinstance(requests, list | dict) else []
            requested_slots = (self._get_goal_slot_name(domain, str(slot)) for slot in requests)
            converted_goal["inform"][domain] = constraints
            converted_goal["request"][domain] = dict.fromkeys(requested_slots, "")
        return converted_goal

    def _get_state_slot_name(self, key: SlotKey) -> str:
        if not self._is_multiwoz:
            return key[1]
        if multiwoz.is_booking_slot(key):
            return f"book {key[1]}"
        return _SLOT_NAMES.get(key[1], key[1])

    def _get_goal_slot_name(self, domain: str, slot: str) -> str:
        if self._is_multiwoz and multiwoz.is_domain(domain):
            return _SLOT_NAMES.get(normalize_alphanumeric(slot), slot)
        return slot


def _list_labeled_keys(dialogue: Dialogue) -> list[SlotKey]:
    keys: dict[SlotKey, None] = {}
    for turn in dialogue.turns:
        keys |= dict.fromkeys(turn.state or ())
    return list(keys)


def _iter_constraints(section: Any) -> Iterator[tuple[str, str]]:
    """Yield the slots and values of a goal's `section`, without flags such as `invalid`."""
    if not isinstance(section, dict):
        return
    for slot, value in section.items():
        if type(value) in (str, int, float) and value != "":
            yield slot, str(value)


def _get_split_name(dialogue: Dialogue) -> str:
    split = get_split(dialogue) or str(dialogue.extra.get(SPLIT_KEY) or "train")
    return "validation" if split == "dev" else _remove_id_separator(split)


def _remove_id_separator(name: str) -> str:
    """Replace hyphens in `name`, which separate the parts of `{dataset}-{split}-{index}`."""
    return name.replace("-", "_")


def _define_slot(domain: str, slot: str) -> dict[str, Any]:
    return {
        "description": f"{slot} of the {domain}",
        "is_categorical": False,
        "possible_values": [],
    }
