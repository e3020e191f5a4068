"""The word vocabulary and bidirectional RNN encoder of TRADE and the slot-gated model."""

from collections import Counter
from collections.abc import Iterable, Sequence

import torch
from tokenizers import Tokenizer, models
from torch import Tensor, nn

from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.models.base import Features, TokenIds
from tod_cli.models.slot_tracker import SlotTracker

SPECIAL_TOKENS = ("<PADDING>", "<END>", "<UNKNOWN>")
PAD_TOKEN_ID = 0
EOS_TOKEN_ID = 1
UNK_TOKEN_ID = 2
MAX_VOCAB_SIZE = 30_000


def build_word_tokenizer(words: Iterable[str], min_count: int = 1) -> Tokenizer:
    """Build a word-level tokenizer from the `words` that occur at least `min_count` times."""
    word_counts = Counter(words).most_common(MAX_VOCAB_SIZE)
    tokens = [*SPECIAL_TOKENS, *(word for word, count in word_counts if count >= min_count)]
    vocab = {token: token_id for token_id, token in enumerate(tokens)}
    return Tokenizer(models.WordLevel(vocab, SPECIAL_TOKENS[UNK_TOKEN_ID]))


class BidirectionalRnn(nn.Module):
    """Two RNNs over padded rows, which on a CPU train much faster than a packed sequence."""

    def __init__(self, rnn_class: type[nn.GRU | nn.LSTM], hidden_size: int) -> None:
        super().__init__()
        self.onward = rnn_class(hidden_size, hidden_size, batch_first=True)
        self.backward = rnn_class(hidden_size, hidden_size, batch_first=True)

    def forward(self, inputs_embeds: Tensor, attention_mask: Tensor) -> Tensor:
        """Encode `inputs_embeds` under `attention_mask` to [batch, length, 2 * hidden_size]."""
        positions = torch.arange(inputs_embeds.shape[1], device=inputs_embeds.device)
        lengths = attention_mask.sum(1, keepdim=True)  # [batch, 1]
        # Reverse each row's tokens and leave its padding at the end.
        reverse_index = torch.where(attention_mask, lengths - 1 - positions, positions)
        reverse_index = reverse_index[..., None].expand_as(inputs_embeds)  # [batch, length, hidden]
        reversed_states, _ = self.backward(inputs_embeds.gather(1, reverse_index))
        backward_states = reversed_states.gather(1, reverse_index)
        forward_states, _ = self.onward(inputs_embeds)
        return torch.cat([forward_states, backward_states], 2)


def get_final_states(hidden_states: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return each direction's last unmasked state in `hidden_states`, as [batch, hidden_size]."""
    forward_states, backward_states = hidden_states.chunk(2, 2)
    batch_indices = torch.arange(len(hidden_states), device=hidden_states.device)
    last_positions = attention_mask.sum(1) - 1
    return forward_states[batch_indices, last_positions], backward_states[:, 0]


class RecurrentTracker[FeaturesT: Features](SlotTracker[FeaturesT]):
    """A slot tracker on a bidirectional RNN. A subclass assigns the attributes declared here."""

    is_recurrent = True
    words: nn.Embedding
    encoder: BidirectionalRnn
    dropout: nn.Dropout
    word_dropout: float  # the probability that training replaces a word with <UNKNOWN>

    @property
    def embedding(self) -> Tensor:
        """The word embedding matrix, [vocab_size, hidden_size]."""
        return self.words.weight

    def encode(self, input_ids: Sequence[TokenIds]) -> Tensor:
        """Encode `input_ids` to [batch, length, 2 * hidden_size]."""
        padded_ids, attention_mask = self.pad_sequences(input_ids)
        hidden_states: Tensor = self.encoder(self.embed_encoder_input(padded_ids), attention_mask)
        return hidden_states

    def embed_encoder_input(self, input_ids: Tensor) -> Tensor:
        """Embed `input_ids` for the encoder, with word dropout during training."""
        if self.training:
            is_dropped = torch.rand_like(input_ids.float()) < self.word_dropout
            input_ids = input_ids.masked_fill(is_dropped, UNK_TOKEN_ID)
        return self.embed_tokens(input_ids)

    def embed_tokens(self, token_ids: Tensor) -> Tensor:
        """Embed `token_ids`, reading the ids of out-of-vocabulary words as <UNKNOWN>."""
        token_ids = token_ids.masked_fill(token_ids >= len(self.embedding), UNK_TOKEN_ID)
        embeddings: Tensor = self.dropout(self.words(token_ids))
        return embeddings

    def estimate_seconds_per_turn(self, kb: KnowledgeBase) -> float:
        """Estimate a laptop's inference time, which does not depend on `kb`."""
        return 0.005
