"""MinTL's special tokens and its subword tokenizer."""

from collections.abc import Sequence
from enum import IntEnum

from tokenizers import Tokenizer

from tod_cli.core.text_normalization import fold_to_ascii

_WORD_START = "\u2581"  # SentencePiece's marker of a preceding space


class SpecialToken(IntEnum):
    """The first token ids. No text encodes to one, so user input cannot inject structure.

    Text tokens start at `len(SpecialToken)` in every stored model, so members cannot be added.
    """

    START = 0
    END = 1
    UNKNOWN = 2
    DOMAIN = 3
    SLOT = 4
    IS = 5
    OR = 6
    NULL = 7
    DONTCARE = 8
    ACT = 9
    ROW = 10
    SYSTEM = 11
    USER = 12
    OPEN = 13
    CLOSE = 14


class MinTLTokenizer:
    """A tokenizer of text that is folded to lower-case ASCII."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        """Wrap `tokenizer`, whose first ids are the `SpecialToken` members."""
        self.tokenizer = tokenizer

    def __len__(self) -> int:
        """Return the vocabulary size."""
        return int(self.tokenizer.get_vocab_size())

    def encode(self, text: str) -> list[int]:
        """Fold `text` to ASCII and return its token ids."""
        folded = fold_to_ascii(text)
        return list(self.tokenizer.encode(folded).ids) if folded else []

    def count_tokens(self, text: str) -> int:
        """Return the number of tokens that `text` encodes to."""
        return len(self.encode(text))

    def decode(self, token_ids: list[int]) -> str:
        """Return the text of `token_ids`, with a space before each token that starts a word."""
        text = "".join(self.tokenizer.id_to_token(token_id) or "" for token_id in token_ids)
        return text.replace(_WORD_START, " ")

    def format_tokens(self, token_ids: Sequence[int]) -> str:
        """Format `token_ids` for display, with each special token as `<NAME>`."""
        text = ""
        for token_id in token_ids:
            if token_id < len(SpecialToken):
                text += f" <{SpecialToken(token_id).name}> "
            else:
                text += self.decode([token_id])
        return " ".join(text.split())
