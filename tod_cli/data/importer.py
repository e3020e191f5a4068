"""`tod data import`: conversion of any corpus to dialogue files and a domain directory."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tod_cli.core.dialogue import Dialogue
from tod_cli.data.corpus import open_corpus
from tod_cli.data.file_collection import DOMAIN_DIRECTORY
from tod_cli.data.formats.native import write_dialogues
from tod_cli.data.log_options import DEFAULT_LOG_OPTIONS, LogOptions
from tod_cli.data.preprocessing.active_domain import add_active_domains
from tod_cli.data.preprocessing.delexicalization import add_response_templates
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.storage.atomic_write import write_atomically
from tod_cli.storage.output_guards import check_output_directory


def import_corpus(
    source_path: Path,
    output_directory: Path,
    on_progress: Callable[[], None] = lambda: None,
    *,
    log_options: LogOptions = DEFAULT_LOG_OPTIONS,
) -> Counter[str]:
    """Write each split of `source_path` to `output_directory`; return their dialogue counts.

    Labels are copied unchanged. `on_progress` is called once for each dialogue.
    """
    check_output_directory(output_directory)
    corpus = open_corpus(source_path, log_options)
    kb = corpus.knowledge_base
    gazetteer = Gazetteer(kb) if kb and kb.tables else None
    dialogue_counts = Counter[str]()

    def convert_dialogues(split: str, dialogues: Iterable[Dialogue]) -> Iterator[Dialogue]:
        for dialogue in dialogues:
            dialogue_counts[split] += 1
            on_progress()
            if gazetteer:
                dialogue = add_active_domains(dialogue, gazetteer)
                dialogue = add_response_templates(dialogue, gazetteer)
            yield dialogue

    with write_atomically(output_directory) as temporary_path:
        if kb:
            kb.write(temporary_path / DOMAIN_DIRECTORY)
        for split, dialogues in corpus.iter_partitions():
            write_dialogues(temporary_path / f"{split}.jsonl", convert_dialogues(split, dialogues))
    return dialogue_counts
