"""MinTL (Lin et al. 2020): one encoder, a Lev decoder and a response decoder.

    H = Encoder(previous state, context)    Lev = Decoder_L(H)    R = Decoder_R(H, e_k)

Differences from the paper:

- The response decoder is shallow, since a delexicalized response copies nothing.
- Its start embedding adds the tokens of the system act to the KB state embedding e_k.
- Each softmax is over the tokens that constrained decoding allows, not the whole vocabulary.
- There is no dropout, the embeddings are frozen, and L_R has half the weight of L_L.
"""

from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn import functional

from tod_cli.inference.mintl.tokenizer import SpecialToken
from tod_cli.inference.model_config import KB_STATE_COUNT, MASKED_LOGIT, MinTLConfig
from tod_cli.models.base import TokenIds
from tod_cli.models.mintl.featurizer import MinTLFeatures
from tod_cli.models.mintl.layers import STACK_CLASSES, PackedLayout, Stack


class MinTLNetwork(nn.Module):
    """MinTL's weights and losses. With no `reply` stack, the Lev decoder also writes responses."""

    def __init__(self, config: MinTLConfig) -> None:
        super().__init__()
        self.config = config
        # Frozen, so that tokens absent from the training data stay aligned with the rest.
        self.embedding = nn.Parameter(
            torch.empty(config.vocab_size, config.hidden_size), requires_grad=False
        )
        self.head = None
        if not config.tie_word_embeddings:
            self.head = nn.Parameter(self.embedding.clone(), requires_grad=False)
        self.kb_states = nn.Parameter(torch.empty(KB_STATE_COUNT, config.hidden_size))
        stack_class = STACK_CLASSES[config.family]
        self.encoder = stack_class(config, config.num_encoder_layers, is_decoder=False)
        self.lev = stack_class(config, config.num_lev_layers, is_decoder=True)
        self.reply = None
        if config.num_response_layers:
            self.reply = stack_class(config, config.num_response_layers, is_decoder=True)

    @property
    def output_embedding(self) -> Tensor:
        """The language-model head, [vocab_size, hidden_size]."""
        return self.embedding if self.head is None else self.head

    def encode(self, input_ids: Sequence[TokenIds]) -> tuple[Tensor, PackedLayout]:
        """Encode `input_ids` to H, [tokens, hidden_size], and return it with its layout."""
        packed_ids, layout = self._pack_sequences(input_ids)
        encoder_states, _ = self.encoder(self.embedding[packed_ids], layout, layout.padding_bias)
        return encoder_states, layout

    def forward(
        self, batch: Sequence[MinTLFeatures], allowed_response_ids: TokenIds
    ) -> tuple[Tensor, Tensor]:
        """Return L_L, and L_R over `allowed_response_ids`, each summed over `batch`."""
        encoder_states, encoder_layout = self.encode([features.input_ids for features in batch])
        lev_loss = self._compute_decoder_loss(
            self.lev,
            encoder_states,
            encoder_layout,
            start_embeddings=self.embedding[[int(SpecialToken.START)] * len(batch)],
            target_ids=[features.lev_ids for features in batch],
            allowed_ids=[features.allowed_lev_ids for features in batch],
        )

        response_batch = [features for features in batch if features.response_ids]
        if not response_batch:
            return lev_loss, torch.zeros_like(lev_loss)
        has_response = self._to_tensor([bool(features.response_ids) for features in batch])
        token_has_response = has_response.repeat_interleave(encoder_layout.lengths)  # [tokens]
        response_loss = self._compute_decoder_loss(
            self.reply or self.lev,
            encoder_states[token_has_response],
            PackedLayout(encoder_layout.lengths[has_response]),
            start_embeddings=self._embed_response_start(response_batch),
            target_ids=[features.response_ids for features in response_batch],
            allowed_ids=[allowed_response_ids] * len(response_batch),
        )
        return lev_loss, response_loss

    def _embed_response_start(self, batch: Sequence[MinTLFeatures]) -> Tensor:
        """Return e_k plus the sum of the system act's embeddings, as [batch, hidden_size]."""
        act_ids, layout = self._pack_sequences([features.system_act_ids for features in batch])
        act_embeddings = layout.pad(self.embedding[act_ids])  # [batch, length, hidden_size]
        e_k = self.kb_states[self._to_tensor([features.kb_state for features in batch])]
        return e_k + act_embeddings.sum(1)

    def _compute_decoder_loss(
        self,
        decoder: Stack,
        encoder_states: Tensor,
        encoder_layout: PackedLayout,
        *,
        start_embeddings: Tensor,
        target_ids: Sequence[TokenIds],
        allowed_ids: Sequence[TokenIds],
    ) -> Tensor:
        """Return the negative log-likelihood of `target_ids`, each among its `allowed_ids`."""
        labels, layout = self._pack_sequences(target_ids)  # [tokens]
        shifted_embeds = layout.pad(self.embedding[labels])[:, :-1]  # [batch, length - 1, hidden]
        inputs_embeds = layout.unpad(torch.cat([start_embeddings[:, None], shifted_embeds], 1))
        cross_attention_cache = decoder.project_encoder_states(encoder_states, encoder_layout)
        hidden_states, _ = decoder(
            inputs_embeds, layout, encoder_layout.padding_bias, cross_attention_cache
        )

        # Compute logits only for the token ids that some example of the batch allows.
        is_allowed = labels.new_zeros(len(target_ids), self.config.vocab_size, dtype=torch.bool)
        for row, (allowed, target) in enumerate(zip(allowed_ids, target_ids, strict=True)):
            is_allowed[row, self._to_tensor([*allowed, *target])] = True
        active_ids = is_allowed.any(0).nonzero()[:, 0]  # [active], ascending
        is_allowed = is_allowed[:, active_ids].repeat_interleave(layout.lengths, 0)
        logits = hidden_states @ self.output_embedding[active_ids].T  # [tokens, active]
        logits = logits.float() * self.config.logit_scale + ~is_allowed * MASKED_LOGIT
        active_labels = torch.searchsorted(active_ids, labels)
        return functional.cross_entropy(logits, active_labels, reduction="sum")

    def _pack_sequences(self, sequences: Sequence[TokenIds]) -> tuple[Tensor, PackedLayout]:
        token_ids = self._to_tensor(list(chain.from_iterable(sequences)))
        lengths = self._to_tensor([len(sequence) for sequence in sequences])
        return token_ids, PackedLayout(lengths)

    def _to_tensor(self, values: Sequence[int]) -> Tensor:
        return torch.tensor(values, device=self.embedding.device)
