"""A dialogue on which the scripted model makes each kind of slot error, and ways to run it."""

from tod_cli.evaluation.replay import replay_dialogues
from tod_cli.evaluation.scoring import score_systems


def build_labeled_turn(arguments, **gold_slots):
    """Return a restaurant search with the scripted `arguments`, labeled with `gold_slots`."""
    state = {"restaurant": gold_slots}
    return {"user": f"restaurant search {arguments}", "system": "ok", "state": state}


LABELED_TURNS = [
    build_labeled_turn("food=italian", food="italian"),
    build_labeled_turn("area=south", food="italian", area="north"),
    build_labeled_turn("price=cheap", food="italian", area="north"),
    build_labeled_turn("area=north price=", food="spanish", area="north", people="2"),
]


def score_corpus(context, predictions=None, against=None, **options):
    """Score the model of `context`, or `predictions`, and return the report."""
    systems = context.build_systems(predictions, against, replies=False)
    return score_systems(context, systems, **options)


def replay_corpus(context, predictions=None, ids=(), against=None):
    """Replay the model of `context`, or `predictions`, and return every turn."""
    systems = context.build_systems(predictions, against, replies=True)
    turns = []
    for dialogue_turns in replay_dialogues(context, systems, context.read_dialogues(None, ids)):
        turns += dialogue_turns
    return turns
