"""User actions that are outside the task and never change the state."""

import string

from tod_cli.core.dialogue_act import DialogueAct, Intent
from tod_cli.simulation.context import SimulatedUtterance, SimulatorContext
from tod_cli.simulation.synthetic_names import generate_word
from tod_cli.simulation.value_sampling import sample_literal

_TEMPLATE_KEYS = {Intent.OTHER: "out_of_domain", Intent.HELP: "help", Intent.HELLO: "hello"}
_RANDOM_KEY_ALPHABETS = ("asdfghjkl", "qwertyuiop", string.ascii_lowercase + string.digits)


def generate_out_of_domain(context: SimulatorContext) -> SimulatedUtterance:
    """Generate an out-of-domain utterance, a request for help or a greeting."""
    rng = context.rng
    greeting_weight = 6 if context.system_act_type is None else 1
    [intent] = rng.choices((Intent.OTHER, Intent.HELP, Intent.HELLO), (6, 2, greeting_weight))
    alphabet = rng.choice(_RANDOM_KEY_ALPHABETS)
    text = context.nlg.fill_template(
        _TEMPLATE_KEYS[intent],
        word=generate_word(rng),
        random_keys="".join(rng.choices(alphabet, k=rng.randint(4, 12))),
        number=str(rng.randint(1, 99)),
        value=_sample_distractor(context),
    )
    return SimulatedUtterance(text, DialogueAct(intent))


def thank_system(context: SimulatorContext) -> SimulatedUtterance:
    """Thank the system or end the dialogue."""
    return SimulatedUtterance(context.nlg.fill_template("thanks"), DialogueAct(Intent.THANKS))


def _sample_distractor(context: SimulatorContext) -> str:
    """Sample a slot value to use as a hard negative, as in "my boss is italian"."""
    slots = [
        slot for slot in context.constraint_slots if slot.type == "category" and not slot.nouns
    ]
    if not slots:
        return generate_word(context.rng)
    return sample_literal(context, context.rng.choice(slots))
