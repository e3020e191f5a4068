"""The choice of the knowledge base in which a command reads a corpus."""

from pathlib import Path

from tod_cli.data.corpus import Corpus
from tod_cli.inference.model_directory import DOMAIN_DIRECTORY, ModelDirectory, resolve_model_path
from tod_cli.kb.knowledge_base import KnowledgeBase


def resolve_knowledge_base(domain: Path | None, corpus: Corpus, model: str) -> KnowledgeBase:
    """Open the directory `domain`, else the domain of `corpus`, else that of `model`."""
    if domain:
        return KnowledgeBase.open(domain)
    if corpus.knowledge_base:
        return corpus.knowledge_base
    domain_directory = resolve_model_path(model) / DOMAIN_DIRECTORY
    if not domain_directory.is_dir():
        # Validation reads the weights, so it runs only to report what is wrong with `model`.
        ModelDirectory.open(model)
    return KnowledgeBase.open(domain_directory)
