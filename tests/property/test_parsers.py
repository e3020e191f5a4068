"""Each parser accepts valid input, and either round-trips corrupt input or raises `TodError`.

`tests/benchmarks/fuzz_parsers.py` repeats these properties on more inputs.
"""

import json
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.corpus_files import load_dialogues
from tests.support.fake_model import TODAY
from tests.support.multiwoz_fixture import GOAL, LOG
from tests.support.paths import DOMAIN_DIRECTORY
from tests.support.sgd_fixture import SGD_DIALOGUE
from tod_cli.core.belief_state import State
from tod_cli.core.errors import TodError
from tod_cli.core.lev import format_lev, parse_lev
from tod_cli.data.formats.native import write_dialogues
from tod_cli.dialogue.correction_parser import CorrectionParser
from tod_cli.kb.schema_io import parse_schema, read_schema
from tod_cli.kb.schema_writer import format_schema

TOKENS = """[hotel] [restaurant] hotel restaurant area stars day time people name NULL north 4 7pm
-1 1e999 nan 24:61 next friday 31st february 9999 dontcare
[ ] [] " \\ | = . - ² ٣ \\ud800""".split()
SCHEMA_TEXT = (DOMAIN_DIRECTORY / "schema.toml").read_text("utf-8")
TURN = {"user": "a", "system": "b", "state": {"h": {"s": "v"}}, "today": "2027-03-01"}
TURN |= {"act": {"intent": "ask", "row": 1, "columns": ["s"]}, "start": {"state": {}}}
TRADE_TURN = {
    "transcript": "a",
    "belief_state": [{"slots": [["hotel-area", "x"]], "act": "inform"}],
}
VALID_RECORDS = [
    {"format": 1, "id": "d", "opening": "o", "turns": [TURN, {"user": "c", "requests": ["s"]}]},
    {"goal": GOAL, "log": LOG[:4]},
    {"dialogue_idx": 1, "dialogue": [TRADE_TURN]},
    {"messages": [{"role": "user", "content": [{"text": "a"}]}, {"role": "assistant"}]},
    {"dataset": "x", "turns": [{"speaker": "user", "utterance": "a", "state": {"h": {"s": "v"}}}]},
    SGD_DIALOGUE,
]
VALID_TEXTS = [
    *map(json.dumps, VALID_RECORDS),
    'id,speaker,text\n1,user,"a, b"\n1,agent,c\n2,user,d\n',
    "Title\nUser: a\nmore\nBot: b\n---\n[10:02] User: c\n",
]

fragments = st.sampled_from(TOKENS) | st.text(max_size=6)
lines = st.one_of(
    st.lists(fragments, max_size=7).map(" ".join), st.lists(fragments, max_size=5).map("".join)
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | fragments,
    lambda items: st.lists(items, max_size=2) | st.dictionaries(fragments, items, max_size=2),
    max_leaves=4,
)


@st.composite
def mutate_record(draw, record):
    """Replace or remove one element of `record`, at any depth."""
    if not (record and isinstance(record, dict | list)) or draw(st.integers(0, 5)) == 5:
        return draw(json_values)
    mutated_record = record.copy()
    key = draw(st.sampled_from(list(record) if isinstance(record, dict) else range(len(record))))
    if draw(st.integers(0, 5)) == 5:
        del mutated_record[key]
    else:
        mutated_record[key] = draw(mutate_record(record[key]))
    return mutated_record


@st.composite
def replace_slices(draw, text, replacements):
    """Replace up to three short slices of `text` with values from `replacements`."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        end = start + draw(st.integers(0, 12))
        text = text[:start] + draw(replacements) + text[end:]
    return text


@st.composite
def replace_toml_value(draw, text):
    """Replace the value after one `=` of `text`, which often leaves it valid TOML."""
    start = draw(st.sampled_from([match.end() for match in re.finditer("=", text)]))
    end = re.compile(r"[,}\n]|\Z").search(text, start).start()
    return text[:start] + json.dumps(draw(json_values)) + text[end:]


corrupt_files = st.one_of(
    st.sampled_from(VALID_RECORDS).flatmap(mutate_record).map(json.dumps).map(str.encode),
    st.sampled_from(VALID_TEXTS).flatmap(
        lambda text: replace_slices(text.encode(), st.binary(max_size=3))
    ),
)


def parse_correction(kb, line):
    parser = CorrectionParser(kb, State(), "hotel", TODAY)
    return parser.validate_updates(parser.parse_updates(line))


def get_labeled_turns(dialogue):
    return [(turn.user, turn.system, turn.state) for turn in dialogue.turns]


@given(lines.map(str.split).map(" ".join).filter(bool))
def test_parse_lev_accepts_formatted_value(kb, value):
    slot_names = kb.schema.get_slot_names()
    updates = {("hotel", "name"): value}
    lev = format_lev(State().compute_edits_for_updates(updates), slot_names)
    assert parse_lev(lev, slot_names) == updates


@given(lines, st.sampled_from(["", "[hotel] ", "[hotel] name "]))
def test_parse_lev_round_trip(kb, line, prefix):
    slot_names = kb.schema.get_slot_names()
    state = State({("hotel", "stars"): "4"})
    try:
        updates = parse_lev(prefix + line, slot_names)
    except TodError:
        return  # only the input may be rejected, never the formatted Lev below
    lev = format_lev(state.compute_edits_for_updates(updates), slot_names)
    assert state.with_updates(parse_lev(lev, slot_names)) == state.with_updates(updates)


@given(st.integers(1, 99), st.sampled_from(["stay {}", "hotel stay {}", "[hotel] stay {}"]))
def test_parse_correction_accepts_valid_value(kb, night_count, template):
    updates = parse_correction(kb, template.format(night_count))
    assert updates == {("hotel", "stay"): str(night_count)}


@given(lines, st.data())
def test_parse_correction_result_is_normalized_and_valid(kb, line, data):
    schema_keys = kb.schema.get_state_keys()
    prefix = data.draw(
        st.sampled_from(["", *(f"{domain} {slot} " for domain, slot in schema_keys)])
    )
    try:
        updates = parse_correction(kb, prefix + line)
    except TodError:
        return
    assert set(updates) <= set(schema_keys)
    for key, value in State(updates).get_values().items():
        assert kb.normalize_value(*key, value, TODAY) == value
        assert kb.get_validation_error(*key, value) is None


@pytest.mark.parametrize("text", VALID_TEXTS, ids=range(len(VALID_TEXTS)))
def test_read_corpus_accepts_uncorrupted_file(tmp_path, text):
    (tmp_path / "input.json").write_text(text, "utf-8")
    assert load_dialogues(tmp_path / "input.json")[0].turns


@given(corrupt_files)
def test_read_corpus_round_trip(content):
    with tempfile.TemporaryDirectory() as directory:
        input_path = Path(directory, "input.json")
        input_path.write_bytes(content)
        try:
            dialogues = load_dialogues(input_path)
        except TodError as error:
            assert input_path.name in str(error)
            return
        copy_path = Path(directory, "copy.jsonl")
        write_dialogues(copy_path, dialogues)
        copies = load_dialogues(copy_path) if dialogues else []
    assert list(map(get_labeled_turns, copies)) == list(map(get_labeled_turns, dialogues))


@given(replace_slices(SCHEMA_TEXT, fragments) | replace_toml_value(SCHEMA_TEXT))
@example(SCHEMA_TEXT.replace("serving", r"\u007f"))
def test_read_schema_round_trip(text):
    with tempfile.TemporaryDirectory() as directory:
        schema_path = Path(directory, "schema.toml")
        schema_path.write_text(text, "utf-8")
        try:
            schema, _ = read_schema(schema_path)
        except TodError as error:
            assert schema_path.name in str(error)
            return
    assert parse_schema(format_schema(schema, "")) == schema
