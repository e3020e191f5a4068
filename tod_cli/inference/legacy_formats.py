"""What MinTL directories of earlier `model.json` formats lack, and the value that they imply.

Weights that were trained without a feature cannot be converted to use it, so inference keeps a
branch for each of these. The other architectures' are in `tod_cli.models.legacy_formats`.
"""

from collections.abc import Sequence
from typing import Final

# Format 1 has one backbone, T5 v1.0. Later formats also omit these values from `shape`.
FORMAT_1_FAMILY: Final = "t5"
FORMAT_1_ACTIVATION: Final = "relu"
FORMAT_1_IS_GATED = False
FORMAT_1_TIES_WORD_EMBEDDINGS = True

# Format 1 has no `recalls`: it was trained without an earlier entity in its input.
FORMAT_1_USES_ENTITY_MEMORY = False

# Format 1 has no `asks_below`: it was not trained to confirm values, so it never does.
FORMAT_1_CONFIRMATION_THRESHOLD = 0.0


def is_single_token_decoder(attention_bias_shape: Sequence[int | str]) -> bool:
    """Return whether a decoder graph with `attention_bias_shape` takes one token in a pass.

    Early exports fixed the query length at 1, which rules out speculative decoding.
    """
    return attention_bias_shape[2] == 1
