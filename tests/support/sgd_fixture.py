"""A dialogue and a schema in the Schema-Guided Dialogue format, with synthetic services."""


def create_frame(service, actions=(), **slot_values):
    """Return a frame of `service` with `actions`, whose state is `slot_values`."""
    return {"service": service, "actions": list(actions), "state": {"slot_values": slot_values}}


def create_utterance(speaker, text, *frames):
    """Return an element of a dialogue's `turns`."""
    return {"speaker": speaker, "utterance": text, "frames": list(frames)}


INFORM_TIME = {"slot": "time", "values": ["6 pm"], "canonical_values": ["18:00"]}
SGD_DIALOGUE = {
    "dialogue_id": "1_007",
    "turns": [
        create_utterance(
            "USER", "a ferry at 6 pm", create_frame("Ferries_1", [INFORM_TIME], time=["6 pm"])
        ),
        create_utterance("SYSTEM", "At 18 sharp?"),
        create_utterance("USER", "yes", create_frame("Ferries_1", time=["18 sharp", "6 pm"])),
        create_utterance("SYSTEM", "Done."),
        create_utterance("USER", "and a tent", create_frame("Tents_2", dry=["True"])),
    ],
}
SGD_SERVICES = [
    {
        "service_name": "Tents_2",
        "slots": [
            {"name": "dry", "is_categorical": True, "possible_values": ["True", "False"]},
            {"name": "rent"},
        ],
        "intents": [{"required_slots": ["dry"]}],
    }
]
