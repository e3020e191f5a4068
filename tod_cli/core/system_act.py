"""The system act types and their default templates, which a schema's `replies` override."""

from enum import StrEnum

from tod_cli.core.templates import find_placeholders


class SystemActType(StrEnum):
    """The type of a response. Trained response decoders and saved chats hold these values."""

    GREET = "greet"
    HELP = "help"
    NOT_UNDERSTOOD = "puzzled"
    WELCOME = "welcome"
    ACKNOWLEDGE = "okay"
    REQUEST = "request"
    CONFIRM_VALUE = "check"
    NARROW = "narrow"
    OFFER = "offer"
    DESCRIBE = "describe"
    ANSWER = "answer"
    LIST = "list"
    NO_MATCH = "nothing"
    EXPLAIN = "explain"
    CONFIRM = "confirm"
    BOOKED = "booked"
    CHANGED = "changed"
    CANCELLED = "cancelled"
    RECALL_BOOKING = "already"
    DISCARD_BOOKING = "dropped"
    FAILED = "failed"


# The first that fits replaces a rejected decoder output. All of them are training targets.
DEFAULT_TEMPLATES = {
    SystemActType.GREET: ("Hello! I can help with [topics]. What are you looking for?",),
    SystemActType.HELP: ("I can help with [topics]. Just tell me what you are looking for.",),
    SystemActType.NOT_UNDERSTOOD: ("Sorry, I did not follow that. I can help with [topics].",),
    SystemActType.WELCOME: (
        "You're welcome! Is there anything else I can help with?",
        "You're welcome. Have a nice day!",
    ),
    SystemActType.ACKNOWLEDGE: (
        "All right. What else can I do for you?",
        "Okay. Is there anything else you need?",
    ),
    SystemActType.REQUEST: ("[question]",),
    SystemActType.CONFIRM_VALUE: ("Did you mean [question]?",),
    SystemActType.NARROW: (
        "I found [choice] [things] [criteria]. [question]",
        "I found [choice] [things]. [question]",
    ),
    SystemActType.OFFER: (
        "I found [choice] [things] [criteria]. How about [key], [features]?",
        "I found [choice] [things] [criteria]. How about [key]?",
        "I have [choice] [things]. I recommend [key].",
        "I recommend [key]. Would you like me to book it?",
        "I found [choice] [things]. How about [key], [features]?",
    ),
    SystemActType.DESCRIBE: (
        "[key] is [summary].",
        "[key] is [summary]. Would you like me to book it?",
    ),
    SystemActType.LIST: ("Here you are: [options]. Which one would you like?",),
    SystemActType.NO_MATCH: (
        "Sorry, I found no [things] [criteria]. [advice]",
        "Sorry, I found no [things]. [advice]",
    ),
    SystemActType.EXPLAIN: ("Sorry, [reason].",),
    SystemActType.CONFIRM: (
        "This is [request]. Shall I go ahead?",
        "Please confirm [request]. Is that right?",
    ),
    SystemActType.BOOKED: ("I have booked [details]. Your reference is [reference].",),
    SystemActType.CHANGED: (
        "I have changed it to [details]. Your reference is still [reference].",
    ),
    SystemActType.CANCELLED: ("I have cancelled [details], reference [reference].",),
    SystemActType.RECALL_BOOKING: ("You already have [details]. Your reference is [reference].",),
    SystemActType.DISCARD_BOOKING: (
        "All right, I have not done that. What would you like instead?",
    ),
    SystemActType.FAILED: (
        "Sorry, I could not book that, because [reason]. What would you like instead?",
    ),
}

# These are about one entity, so their templates may use its columns as placeholders.
ENTITY_ACT_TYPES = (
    SystemActType.OFFER,
    SystemActType.DESCRIBE,
    SystemActType.BOOKED,
    SystemActType.CHANGED,
    SystemActType.CANCELLED,
    SystemActType.RECALL_BOOKING,
    SystemActType.CONFIRM,
)
# Without these, a response would omit what was found, asked or booked.
_ESSENTIAL_PLACEHOLDERS = {"key", "question", "options", "reason", "request", "reference"}


def get_allowed_placeholders(act_type: SystemActType) -> set[str]:
    """Return the placeholders that the default templates of `act_type` use."""
    return set(find_placeholders(" ".join(DEFAULT_TEMPLATES[act_type])))


def get_required_placeholders(act_type: SystemActType) -> set[str]:
    """Return the placeholders that every template for `act_type` must use."""
    return get_allowed_placeholders(act_type) & _ESSENTIAL_PLACEHOLDERS


RESERVED_PLACEHOLDERS: set[str] = set().union(*map(get_allowed_placeholders, DEFAULT_TEMPLATES))
