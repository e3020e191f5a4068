"""Each benchmark runs on a tiny input, and its JSON report has the expected results.

`tod` commands run in this process, and most tests replace training with a copy of a model.
"""

import gc
import json
import os
import platform
import shlex
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import typer
from typer.testing import CliRunner

from tests.benchmarks import commands, fuzz_parsers, timing
from tests.benchmarks.accuracy import ablations, architectures, sgd_layout
from tests.benchmarks.accuracy.calibration import compute_calibration_error
from tests.benchmarks.commands import TOD_COMMAND
from tests.benchmarks.performance import scaling
from tests.benchmarks.subcommands import SUBCOMMANDS, run_subcommand
from tests.support.multiwoz_fixture import create_exchange, write_release
from tests.support.paths import GOLDEN_DIRECTORY
from tests.support.random_weights import restore_model_directory
from tests.support.tiny_backbones import build_tiny_t5, save_backbone
from tod_cli.api import Dialogue, State, Turn, read_corpus, write_dialogues
from tod_cli.cli.app import app
from tod_cli.inference.model_directory import ModelDirectory, resolve_model_path
from tod_cli.models.mintl.model import MinTL
from tod_cli.training.checkpoint import BEST_CHECKPOINT, TrainerState, save_checkpoint
from tod_cli.training.run_directory import RUN_DIRECTORY

pytestmark = [pytest.mark.torch, pytest.mark.shipped_model]

RESTAURANT = ({"food": "italian", "area": "north"}, {})
RESPONSE = "The Tin Ladle is at zc11aa ."
FIRST_EXCHANGE = create_exchange(
    "I want italian food in the north", RESPONSE, restaurant=RESTAURANT
)
SECOND_EXCHANGE = create_exchange(
    "I also need a place to stay in the same area",
    "How many nights ?",
    restaurant=RESTAURANT,
    hotel=({"area": "north"}, {}),
)
MULTIWOZ_LOG = [*FIRST_EXCHANGE, *SECOND_EXCHANGE]
GOLDEN_MODELS = GOLDEN_DIRECTORY / "models"
TOD_SUBCOMMANDS = typer.main.get_command(app).commands
THAI_FOOD = {"restaurant": {"food": "thai"}}
CITIES = ("Northby", "Southby")


def invoke_tod(*arguments, stdin=""):
    """Run `tod` with `arguments` in this process, and return its standard output."""
    result = CliRunner().invoke(app, list(map(str, arguments)), stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def parse_training_command(name, *arguments):
    """Check `arguments` with the parser of `tod train` or `tod distill`, as `name` says."""
    TOD_SUBCOMMANDS[name].make_context(name, list(map(str, arguments)))


class InProcessCommands:
    """Stand-ins for the subprocess runners. Training only copies the default model."""

    def __init__(self):
        """Start with no recorded training command."""
        self.training_commands = []

    def run_command(self, *command, stdin=""):
        """Run `command`, a Python module with `tod`'s arguments, on `stdin`."""
        arguments = list(map(str, command[len(TOD_COMMAND) :]))
        if arguments[0] not in ("train", "distill"):
            return invoke_tod(*arguments, stdin=stdin)
        parse_training_command(*arguments)
        self.training_commands.append(arguments)
        shutil.copytree(resolve_model_path("default"), arguments[arguments.index("-o") + 1])
        return ""

    def measure_process(self, *command, stdin="", data_directory=None):
        """Time `command`, a `tod` command or Python source, on `stdin`."""
        start_time = time.perf_counter()
        if command[1] == "-c":
            exec(command[2], {})
        else:
            self.run_command(*command, stdin=stdin)
        return timing.ProcessUsage(time.perf_counter() - start_time, peak_memory_mb=0.0)


@pytest.fixture
def in_process(monkeypatch):
    runner = InProcessCommands()
    monkeypatch.setattr(commands, "run_command", runner.run_command)
    monkeypatch.setattr(timing, "measure_process", runner.measure_process)
    return runner


@pytest.fixture(autouse=True)
def process_settings():
    """Restore the settings that benchmarks change for the whole process."""
    thread_count = torch.get_num_threads()
    gc_thresholds = gc.get_threshold()
    yield
    torch.set_num_threads(thread_count)
    gc.set_threshold(*gc_thresholds)
    gc.unfreeze()


@pytest.fixture
def run_report(capsys):
    def run(name, *arguments, options=""):
        with pytest.raises(SystemExit) as exit_info:
            run_subcommand([name, *map(str, arguments), *shlex.split(options)])
        output = capsys.readouterr()
        assert exit_info.value.code == 0, output.err
        return json.loads(output.out)

    return run


@pytest.fixture
def run_benchmark(run_report):
    return lambda *arguments, **options: run_report(*arguments, **options)["results"]


@pytest.fixture(scope="module")
def multiwoz(tmp_path_factory):
    """A release with one two-turn dialogue in each split."""
    return write_release(tmp_path_factory.mktemp("multiwoz") / "multiwoz.zip", log=MULTIWOZ_LOG)


@pytest.fixture
def tiny_model(tmp_path):
    """A MinTL model with random weights."""
    return restore_model_directory(GOLDEN_MODELS / "format-4-mintl", tmp_path / "tiny")


@pytest.fixture
def cases(tmp_path):
    """Two free-text conversations, of which the second is mislabeled."""
    path = tmp_path / "cases.txt"
    path.write_text(
        "# A comment.\nitalian food | [restaurant] food italian\n\n"
        "chinese food | [restaurant] food french\n"
    )
    return path


def write_json(path, value):
    """Write `value` to `path` as JSON, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def write_predictions(path, hotel_area):
    """Write predictions for the test dialogue of `multiwoz`, which end with `hotel_area`."""
    restaurant = {"restaurant": RESTAURANT[0]}
    turns = [{"state": restaurant}, {"state": restaurant | {"hotel": {"area": hotel_area}}}]
    return write_json(path, {"c3": turns})


def create_sgd_service(name):
    """Return the schema of an SGD service `name`, which searches by city."""
    slots = [{"name": "city", "description": "City"}, {"name": "phone", "description": "Phone"}]
    intent = {"name": "FindShop", "is_transactional": False, "required_slots": ["city"]}
    return {"service_name": name, "slots": slots, "intents": [intent]}


def create_sgd_dialogue(city, *service_names):
    """Return an SGD dialogue with one search in `city` for each of `service_names`."""
    turns = []
    for name in service_names:
        user_frame = {"service": name, "state": {"slot_values": {"city": [city]}}}
        system_frame = {
            "service": name,
            "service_call": {"method": "FindShop"},
            "service_results": [{"city": city, "phone": "01632 960001"}],
        }
        turns.append({"speaker": "USER", "utterance": f"a shop in {city}", "frames": [user_frame]})
        turns.append({"speaker": "SYSTEM", "utterance": "I found one.", "frames": [system_frame]})
    dialogue_id = "-".join([city, *service_names])
    return {"dialogue_id": dialogue_id, "services": service_names, "turns": turns}


@pytest.fixture
def sgd_dev(tmp_path):
    """A split in SGD's official layout."""
    directory = tmp_path / "dev"
    services = [create_sgd_service("Shops_1"), create_sgd_service("Tents_1")]
    dialogues = [create_sgd_dialogue(city, "Shops_1") for city in CITIES]
    dialogues.append(create_sgd_dialogue("Northby", "Shops_1", "Tents_1"))
    write_json(directory / "schema.json", services)
    write_json(directory / "dialogues_001.json", dialogues)
    return directory


@pytest.fixture
def sgd_service(tmp_path):
    """A service directory, as `few_shot` takes it."""
    directory = tmp_path / "Shops_1"
    dialogues = [create_sgd_dialogue(city, "Shops_1") for city in CITIES]
    write_json(directory / "schema.json", [create_sgd_service("Shops_1")])
    write_json(directory / "dialogues_train.json", dialogues)
    write_json(directory / "dialogues_test.json", dialogues)
    (directory / "table.csv").write_text("city,phone\nNorthby,01632 960001\nSouthby,01632 960002\n")
    return directory


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_subcommand_has_smoke_test(name):
    assert any(function.startswith(f"test_{name}_") for function in globals())


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_subcommand_is_in_readme(name):
    assert f"| `{name}" in Path(__file__).with_name("README.md").read_text("utf-8")


def test_main_help_lists_subcommands_without_importing_them():
    source = (
        "import runpy, sys, atexit;"
        "atexit.register(lambda: print('numpy' in sys.modules));"
        "runpy.run_module('tests.benchmarks')"
    )
    *help_lines, is_numpy_imported = commands.run_command(
        sys.executable, "-c", source, "--help"
    ).splitlines()
    assert [line.split()[0] for line in help_lines[-len(SUBCOMMANDS) :]] == list(SUBCOMMANDS)
    assert is_numpy_imported == "False"


def test_report_records_arguments_and_environment(run_report, multiwoz, tmp_path):
    predictions = write_predictions(tmp_path / "predictions.json", "north")
    report = run_report("cross_domain_slots", multiwoz, predictions, predictions)
    assert report["benchmark"] == "cross_domain_slots"
    assert report["arguments"]["multiwoz"] == str(multiwoz)
    assert report["arguments"]["split"] == "test"
    assert report["environment"]["python"] == platform.python_version()
    assert report["environment"]["libraries"]["numpy"] == np.__version__
    assert report["environment"]["core_count"] == os.process_cpu_count()


def test_measure_process_reports_peak_memory_of_child():
    usage = timing.measure_process(sys.executable, "-c", "data = b'x' * 60_000_000")
    assert 60 < usage.peak_memory_mb < 120


def test_measure_process_raises_with_standard_error():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        timing.measure_process(sys.executable, "-c", "1 / 0")


def test_ablations_scores_trained_model(
    run_benchmark, in_process, multiwoz, sgd_service, cases, tmp_path
):
    inputs = [multiwoz, multiwoz, tmp_path / "work", sgd_service, "--cases", cases]
    results = run_benchmark("ablations", "repair", *inputs)
    [training_command] = in_process.training_commands
    assert "--repair-labels" in training_command
    assert results["jga"] == 100
    assert results["free_text"]["passed_count"] == 1
    assert results["zero_shot"]["services"]["Shops_1"]["turns"] == 2


def test_ablations_have_valid_options():
    for options in ablations.ABLATIONS.values():
        parse_training_command("train", "-o", "model", *shlex.split(options))


def test_ablations_program_disables_simulator(monkeypatch):
    from tests.benchmarks.accuracy import tod_without_simulator as program

    generated = []
    builder_globals = program.build_dataset.__globals__
    generator_name = program.generate_examples.__name__
    monkeypatch.setattr(
        program, "main", lambda: generated.append(builder_globals[generator_name]())
    )
    program.run_without_simulator()
    assert generated == [()]


def test_architectures_reuses_trained_model(run_benchmark, in_process, multiwoz, tmp_path):
    arguments = ["architectures", "share-20", multiwoz, tmp_path / "work"]
    results = run_benchmark(*arguments, options="--dialogue-count 1")
    assert results["jga"] == 100
    assert results["turns"] == 2
    assert "bleu" in results
    assert run_benchmark(*arguments, options="--dialogue-count 1") == results
    assert len(in_process.training_commands) == 1


def test_architectures_have_valid_options():
    for experiment in architectures.ROWS.values():
        command = ["distill", "--teacher", experiment.teacher] if experiment.teacher else ["train"]
        parse_training_command(*command, "-o", "model", *shlex.split(experiment.options))


def test_calibration_scores_each_edit(run_benchmark, multiwoz):
    results = run_benchmark("calibration", multiwoz)
    assert results["edit_count"] == 3
    assert results["accuracy"] == 1
    assert results["calibration_error"] == pytest.approx(1 - results["mean_confidence"])


def test_compute_calibration_error_does_not_cancel_between_bins():
    samples = np.array([(0.9, 0), (0.1, 1)])
    assert compute_calibration_error(samples) == pytest.approx(0.9)


def test_cross_domain_slots_compares_two_systems(run_benchmark, multiwoz, tmp_path):
    correct = write_predictions(tmp_path / "correct.json", "north")
    incorrect = write_predictions(tmp_path / "incorrect.json", "south")
    results = run_benchmark("cross_domain_slots", multiwoz, correct, incorrect)
    assert results["value_count"] == 1
    assert results["system"]["accuracy"] == 100
    assert results["baseline"]["accuracy"] == 0
    assert results["difference"]["accuracy"] == 100


def test_delexicalization_distinguishes_placeholders(run_benchmark, multiwoz, tmp_path):
    user_record, system_record = FIRST_EXCHANGE
    span_info = [
        ["Restaurant-Inform", "Name", "The Tin Ladle", 0, 2],
        ["Restaurant-Inform", "Addr", "zc11aa", 5, 5],  # really the postcode
    ]
    record = {"goal": {}, "log": [user_record, system_record | {"span_info": span_info}]}
    span_file = write_json(tmp_path / "spans.json", {"d1": record})
    results = run_benchmark("delexicalization", span_file, multiwoz)
    assert results["any_placeholder"] == {"precision": 100, "recall": 100}
    assert results["same_placeholder"] == {"precision": 50, "recall": 50}


def test_few_shot_trains_on_dialogue_count(run_benchmark, in_process, sgd_service, tmp_path):
    output_directory = tmp_path / "output"
    arguments = [sgd_service, "--output-directory", output_directory]
    results = run_benchmark("few_shot", *arguments, options="--minutes 1 --dialogue-count 1")
    train_path = output_directory / "Shops_1" / "real.json"
    assert str(train_path) in in_process.training_commands[0]
    assert len(list(read_corpus(train_path))) == 1
    assert results["mean_jga"] == 100


def test_fine_tuning_scores_before_and_after(run_benchmark, in_process, multiwoz):
    results = run_benchmark("fine_tuning", multiwoz, options="--held-out-count 3")
    assert len(in_process.training_commands) == 1
    assert results["before"]["held_out_jga"] < 100
    assert results["before"]["dev_jga"] == 100
    assert results["after"] == results["before"]


def test_free_text_counts_passed_conversations(run_benchmark, cases):
    results = run_benchmark("free_text", "--cases", cases)
    assert results == {"passed_count": 1, "conversation_count": 2}


def test_postprocessors_counts_fixed_turns(run_benchmark, in_process, multiwoz, sgd_dev, tmp_path):
    cases_path = tmp_path / "cases.txt"
    cases_path.write_text("a taxi leaving at 7pm | [taxi] leave 19:00\n")
    results = run_benchmark("postprocessors", multiwoz, "--cases", cases_path, "--sgd-dev", sgd_dev)
    assert list(results) == ["corpus", "free_text", "long_utterances", "Shops_1"]
    assert results["corpus"]["turn_count"] == 2
    assert results["free_text"]["postprocessors"]["normalize_values"]["fixed_turns"] == 1


def test_label_audit_ranks_corrected_turn_first(run_benchmark, multiwoz, tmp_path):
    mislabeled = create_exchange(
        SECOND_EXCHANGE[0]["text"], "Yes .", restaurant=RESTAURANT, hotel=({"stars": "4"}, {})
    )
    original = write_release(tmp_path / "original.zip", log=[*FIRST_EXCHANGE, *mislabeled])
    results = run_benchmark("label_audit", original, multiwoz)
    assert results["at_corrected_count"] == {"turn_count": 1, "precision": 100}
    assert results["all"] == {"turn_count": 2, "precision": 50}


def test_quantization_scores_both_precisions(run_benchmark, tiny_model, tmp_path):
    model = MinTL.from_directory(ModelDirectory.open(str(tiny_model)))
    (tiny_model / RUN_DIRECTORY).mkdir()
    save_checkpoint(tiny_model / RUN_DIRECTORY / BEST_CHECKPOINT, model, TrainerState())
    # The random weights predict no edit, so they match only the first of these labels.
    turns = (Turn("hello", "Hello.", State()), Turn("thai", state=State.from_nested(THAI_FOOD)))
    write_dialogues(tmp_path / "dev.jsonl", [Dialogue("d1", turns)])
    results = run_benchmark("quantization", tiny_model, tmp_path / "dev.jsonl")
    assert results["int8"] == {"jga": 50, "turns": 2}
    assert results["float32"] == {"jga": 50, "turns": 2}


def test_task_success_completes_tasks(run_benchmark):
    results = run_benchmark("task_success", options="--task-count 2 --transcript-count 2")
    assert results["failed_tasks"] == []
    assert results["success_rate"] == 100
    assert results["false_statement_count"] == 0


def test_zero_shot_reads_official_directory(run_benchmark, in_process, sgd_dev):
    results = run_benchmark("zero_shot", sgd_dev)
    assert list(results["services"]) == ["Shops_1"]
    assert results["mean_jga"] == 100
    assert results["multi_service"]["turns"] == 2


def test_prepare_services_extracts_zip(sgd_dev, tmp_path):
    sgd_layout.convert_official_split(sgd_dev, tmp_path / "sample")
    archive = shutil.make_archive(tmp_path / "sample", "zip", tmp_path, "sample")
    directory = sgd_layout.prepare_services(Path(archive), tmp_path / "work")
    table_lines = (directory / "Shops_1" / "table.csv").read_text().splitlines()
    assert table_lines == ["city,phone", "Northby,01632 960001", "Southby,01632 960001"]


@pytest.mark.terminal
def test_annotation_latency_reaches_gold_labels(run_benchmark, multiwoz):
    options = "--dialogue-count 2 --reading-seconds 0 --kill-count 1"
    results = run_benchmark("annotation_latency", multiwoz, options=options)
    assert results["keystrokes"]["with_proposals"]["mean_keystroke_count"] == 1
    assert results["keystrokes"]["without_proposals"]["mean_keystroke_count"] > 1
    assert results["keystrokes"]["without_proposals"]["incorrect_count"] == 0
    assert results["latency"]["accept"]["count"] == 2
    assert results["crash_safety"]["saved_decision_count"] > 0
    assert results["crash_safety"]["data_loss_count"] == 0


def test_file_io_measures_real_processes(run_benchmark, multiwoz, tmp_path):
    predictions = write_predictions(tmp_path / "predictions.json", "north")
    options = "--dialogue-count 2 --import-mb 0.05 --repeat-count 1"
    results = run_benchmark("file_io", multiwoz, predictions, options=options)
    assert results["scoring"]["seconds"] > results["scoring"]["json_load_seconds"]
    assert results["reading"]["20"]["peak_memory_mb"] > 5
    assert 0.05 <= results["importing"]["input_mb"] < 0.06


def test_large_tables_loads_both_tables(run_benchmark, in_process):
    options = "--small-row-count 10 --large-row-count 50 --dialogue-count 1 --repeat-count 1"
    results = run_benchmark("large_tables", options=options)
    assert results["small"]["row_count"] == 10
    assert results["large"]["row_count"] == 50
    assert results["large"]["median_turn_ms"] > 0


def test_latency_times_tod_and_baseline(
    run_benchmark, in_process, multiwoz, tiny_model, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "ctranslate2", None)  # as if it were not installed
    backbone = save_backbone(tmp_path / "t5", lambda: build_tiny_t5(decoder_start_token_id=0))
    arguments = [multiwoz, "--model", tiny_model, "--backbone", backbone]
    results = run_benchmark("latency", *arguments, options="--repeat-count 1 --step-count 1")
    assert results["turn"]["turn_count"] == 2
    assert set(results["turn"]["median_ms"]) == {"tod", "transformers"}
    assert results["startup"]["turn_count"] == 2
    assert results["tracking"]["turn_count"] == 2
    assert len(results["training"]["ms_per_turn"]) == 3


def test_lev_vs_full_state_counts_more_tokens_for_state(run_benchmark, multiwoz):
    results = run_benchmark("lev_vs_full_state", multiwoz)
    assert results["turn_count"] == 2
    assert results["lev"]["mean_token_count"] < results["full_state"]["mean_token_count"]


def test_scaling_times_every_command(run_benchmark, in_process, multiwoz, monkeypatch):
    monkeypatch.setattr(scaling, "LONG_UTTERANCE_LENGTHS", (10,))
    monkeypatch.setattr(scaling, "GROWTH_FACTOR", 2)
    options = (
        "--model-dialogue-count 1 --file-dialogue-count 1 --row-count 5 "
        "--turn-count 12 --repeat-count 1"
    )
    results = run_benchmark("scaling", multiwoz, options=options)
    assert len(results["startup"]["command_seconds"]) == 5
    assert len(results["growth"]) == 13
    assert len(in_process.training_commands) == 2
    assert results["long_chat"]["retained_bytes_per_turn"] > 0


def test_tracker_latency_counts_decoded_tokens(run_benchmark, multiwoz, tiny_model):
    results = run_benchmark("tracker_latency", multiwoz, "default", tiny_model)
    default = results["models"]["default"]
    assert 5 < default["tokens_per_turn"] < 20
    assert default["weights_mb"] > results["models"][str(tiny_model)]["weights_mb"]


def test_fuzz_parsers_counts_inputs(run_benchmark):
    results = run_benchmark("fuzz_parsers", "lev", options="--minutes 0 --profile seeded")
    assert results["input_count"] == 200  # 100 examples for each of its two properties


@pytest.mark.parametrize("pattern", fuzz_parsers.TEST_NAME_PATTERNS.values())
def test_fuzz_parsers_pattern_names_property_test(pattern):
    assert f"def {pattern}" in fuzz_parsers.PROPERTY_TESTS_PATH.read_text("utf-8")
