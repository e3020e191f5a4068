"""The layers of T5 (Raffel et al. 2020) and BART (Lewis et al. 2020), with no compute on padding.

T5 normalizes the input of each sublayer, and biases attention by relative position. BART normalizes
the output, adds absolute position embeddings, and has biases in its linear layers.

In training, hidden states are packed as [tokens, hidden_size] and padded only for attention.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import ClassVar, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from tod_cli.inference.model_config import MASKED_LOGIT, MinTLConfig

type KeyValue = tuple[Tensor, Tensor]  # each [batch, num_heads, length, head_dim]

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "gelu": functional.gelu,
    "gelu_new": partial(functional.gelu, approximate="tanh"),
}


class Layout:
    """The layout of equally long sequences, which stay [batch, length, hidden_size] throughout."""

    def pad(self, hidden_states: Tensor) -> Tensor:
        """Convert `hidden_states` from this layout to [batch, length, hidden_size]."""
        return hidden_states

    def unpad(self, hidden_states: Tensor) -> Tensor:
        """Convert `hidden_states` from [batch, length, hidden_size] to this layout."""
        return hidden_states

    def get_max_length(self, hidden_states: Tensor) -> int:
        """Return the length of the longest sequence in `hidden_states`."""
        return hidden_states.shape[1]


class PackedLayout(Layout):
    """The layout of sequences of any `lengths`, concatenated to [tokens, hidden_size]."""

    def __init__(self, lengths: Tensor) -> None:
        positions = torch.arange(int(lengths.max()), device=lengths.device)
        self.lengths = lengths
        self.attention_mask = positions < lengths[:, None]  # [batch, length]
        self._token_indices = self.attention_mask.flatten().nonzero()[:, 0]  # [tokens]

    def pad(self, hidden_states: Tensor) -> Tensor:
        """Scatter `hidden_states` to [batch, length, hidden_size], with zeros as padding."""
        padded = hidden_states.new_zeros(self.attention_mask.numel(), hidden_states.shape[-1])
        padded.index_copy_(0, self._token_indices, hidden_states)
        return padded.view(*self.attention_mask.shape, -1)

    def unpad(self, hidden_states: Tensor) -> Tensor:
        """Gather the tokens of the padded `hidden_states` to [tokens, hidden_size]."""
        return hidden_states.flatten(0, 1).index_select(0, self._token_indices)

    def get_max_length(self, hidden_states: Tensor) -> int:
        """Return the length of the longest sequence in `hidden_states`."""
        return self.attention_mask.shape[1]

    @property
    def padding_bias(self) -> Tensor:
        """The additive attention mask, [batch, 1, 1, length]."""
        return (~self.attention_mask * MASKED_LOGIT)[:, None, None, :]


class Attention(nn.Module):
    """Multi-head attention. It holds its sublayer's `norm`, which the block applies."""

    def __init__(self, config: MinTLConfig, norm: nn.Module, *, scale: float, bias: bool) -> None:
        super().__init__()
        inner_size = config.num_heads * config.head_dim
        self.head_shape = (config.num_heads, config.head_dim)
        self.scale = scale
        self.norm = norm
        self.q = nn.Linear(config.hidden_size, inner_size, bias=bias)
        self.k = nn.Linear(config.hidden_size, inner_size, bias=bias)
        self.v = nn.Linear(config.hidden_size, inner_size, bias=bias)
        self.o = nn.Linear(inner_size, config.hidden_size, bias=bias)

    def project_key_value(
        self, hidden_states: Tensor, layout: Layout, past_key_value: KeyValue | None = None
    ) -> KeyValue:
        """Project `hidden_states`, in `layout`, to keys and values that follow `past_key_value`."""
        keys = self._split_heads(self.k(hidden_states), layout)
        values = self._split_heads(self.v(hidden_states), layout)
        if past_key_value is None:
            return keys, values
        past_keys, past_values = past_key_value
        return torch.cat([past_keys, keys], 2), torch.cat([past_values, values], 2)

    def forward(
        self, hidden_states: Tensor, key_value: KeyValue, attention_bias: Tensor, layout: Layout
    ) -> Tensor:
        """Attend from `hidden_states`, in `layout`, to `key_value`, adding `attention_bias`."""
        queries = self._split_heads(self.q(hidden_states), layout)
        context = functional.scaled_dot_product_attention(
            queries, *key_value, attention_bias, scale=self.scale
        )
        context = context.transpose(1, 2).flatten(2)  # [batch, length, num_heads * head_dim]
        output: Tensor = self.o(layout.unpad(context))
        return output

    def _split_heads(self, projected: Tensor, layout: Layout) -> Tensor:
        padded = layout.pad(projected)  # [batch, length, num_heads * head_dim]
        return torch.unflatten(padded, 2, self.head_shape).transpose(1, 2)


class Block(nn.Module, ABC):
    """The sublayers of a transformer block. A subclass places the normalization."""

    has_bias: ClassVar[bool]
    scales_attention: ClassVar[bool]

    def __init__(self, config: MinTLConfig, *, is_decoder: bool) -> None:
        super().__init__()
        self.activation = _ACTIVATIONS[config.activation]
        self.attention = self._build_attention(config)
        self.cross = self._build_attention(config) if is_decoder else None
        self.norm = self.build_norm(config)
        self.wi = nn.Linear(config.hidden_size, config.intermediate_size, bias=self.has_bias)
        self.gate = (
            nn.Linear(config.hidden_size, config.intermediate_size, bias=False)
            if config.is_gated
            else None
        )
        self.wo = nn.Linear(config.intermediate_size, config.hidden_size, bias=self.has_bias)

    @staticmethod
    @abstractmethod
    def build_norm(config: MinTLConfig) -> nn.Module:
        """Return a normalization layer for the hidden size of `config`."""

    def apply_feed_forward(self, hidden_states: Tensor) -> Tensor:
        """Apply the position-wise feed-forward network to `hidden_states`."""
        intermediate = self.activation(self.wi(hidden_states))  # [..., intermediate_size]
        if self.gate is not None:
            intermediate = intermediate * self.gate(hidden_states)
        output: Tensor = self.wo(intermediate)
        return output

    def _build_attention(self, config: MinTLConfig) -> Attention:
        scale = config.head_dim**-0.5 if self.scales_attention else 1.0
        return Attention(config, self.build_norm(config), scale=scale, bias=self.has_bias)


class T5Block(Block):
    """A pre-norm block: x = x + sublayer(RMSNorm(x))."""

    has_bias = False
    scales_attention = False

    @staticmethod
    def build_norm(config: MinTLConfig) -> nn.Module:
        """Return an RMSNorm for the hidden size of `config`."""
        return nn.RMSNorm(config.hidden_size, 1e-6)

    def forward(
        self,
        x: Tensor,
        layout: Layout,
        self_attention_bias: Tensor,
        past_key_value: KeyValue | None,
        cross_key_value: KeyValue | None,
        cross_attention_bias: Tensor | None,
    ) -> tuple[Tensor, KeyValue]:
        """Transform the hidden states `x`; return them and the extended `past_key_value`."""
        normalized = self.attention.norm(x)
        key_value = self.attention.project_key_value(normalized, layout, past_key_value)
        x = x + self.attention(normalized, key_value, self_attention_bias, layout)
        if self.cross is not None:
            x = x + self.cross(self.cross.norm(x), cross_key_value, cross_attention_bias, layout)
        x = x + self.apply_feed_forward(self.norm(x))
        return x, key_value


class BartBlock(Block):
    """A post-norm block: x = LayerNorm(x + sublayer(x))."""

    has_bias = True
    scales_attention = True

    @staticmethod
    def build_norm(config: MinTLConfig) -> nn.Module:
        """Return a LayerNorm for the hidden size of `config`."""
        return nn.LayerNorm(config.hidden_size)

    def forward(
        self,
        x: Tensor,
        layout: Layout,
        self_attention_bias: Tensor,
        past_key_value: KeyValue | None,
        cross_key_value: KeyValue | None,
        cross_attention_bias: Tensor | None,
    ) -> tuple[Tensor, KeyValue]:
        """Transform the hidden states `x`; return them and the extended `past_key_value`."""
        key_value = self.attention.project_key_value(x, layout, past_key_value)
        x = self.attention.norm(x + self.attention(x, key_value, self_attention_bias, layout))
        if self.cross is not None:
            x = self.cross.norm(x + self.cross(x, cross_key_value, cross_attention_bias, layout))
        x = self.norm(x + self.apply_feed_forward(x))
        return x, key_value


class Stack(nn.Module, ABC):
    """An encoder or a decoder. A subclass encodes positions and places the stack's `norm`."""

    block_class: ClassVar[type[Block]]

    def __init__(self, config: MinTLConfig, num_layers: int, *, is_decoder: bool) -> None:
        super().__init__()
        self.is_decoder = is_decoder
        self.max_distance = config.max_distance
        self.blocks = nn.ModuleList(
            self.block_class(config, is_decoder=is_decoder) for _ in range(num_layers)
        )
        self.norm = self.block_class.build_norm(config)

    def project_encoder_states(self, encoder_states: Tensor, layout: Layout) -> list[KeyValue]:
        """Return each decoder block's cross-attention cache for `encoder_states`, in `layout`."""
        attentions = [cast(Attention, block.cross) for block in self.blocks]
        return [attention.project_key_value(encoder_states, layout) for attention in attentions]

    def forward(
        self,
        inputs_embeds: Tensor,
        layout: Layout,
        encoder_padding_bias: Tensor | None = None,
        cross_attention_cache: list[KeyValue] | None = None,
        past_key_values: list[KeyValue] | None = None,
    ) -> tuple[Tensor, list[KeyValue]]:
        """Return the hidden states of `inputs_embeds`, in `layout`, and the extended cache.

        `encoder_padding_bias` masks an encoder's self-attention or a decoder's cross-attention to
        `cross_attention_cache`. The inputs follow the positions in `past_key_values`.
        """
        past_length = past_key_values[0][0].shape[2] if past_key_values else 0
        total_length = past_length + layout.get_max_length(inputs_embeds)
        key_positions = torch.arange(total_length, device=inputs_embeds.device)
        query_positions = torch.arange(past_length, total_length, device=inputs_embeds.device)
        relative_positions = key_positions[None, :] - query_positions[:, None]  # [queries, keys]
        self_attention_bias = self._compute_position_bias(relative_positions)
        if self.is_decoder:
            self_attention_bias = self_attention_bias + (relative_positions > 0) * MASKED_LOGIT
        elif encoder_padding_bias is not None:
            self_attention_bias = self_attention_bias + encoder_padding_bias

        hidden_states = self._transform_input(inputs_embeds, query_positions, layout)
        present_key_values = []
        for index, block in enumerate(self.blocks):
            hidden_states, key_value = block(
                hidden_states,
                layout,
                self_attention_bias,
                past_key_values[index] if past_key_values else None,
                cross_attention_cache[index] if cross_attention_cache else None,
                encoder_padding_bias,
            )
            present_key_values.append(key_value)
        return self._transform_output(hidden_states), present_key_values

    @abstractmethod
    def _compute_position_bias(self, relative_positions: Tensor) -> Tensor:
        """Map `relative_positions` to a bias that broadcasts to [1, num_heads, queries, keys]."""

    def _transform_input(self, inputs_embeds: Tensor, positions: Tensor, layout: Layout) -> Tensor:
        return inputs_embeds

    def _transform_output(self, hidden_states: Tensor) -> Tensor:
        return hidden_states


class T5Stack(Stack):
    """A stack with a relative position bias and a final norm."""

    block_class = T5Block
    buckets: Tensor

    def __init__(self, config: MinTLConfig, num_layers: int, *, is_decoder: bool) -> None:
        super().__init__(config, num_layers, is_decoder=is_decoder)
        # Frozen: a bias with no gradient lets attention use its fused kernel.
        self.positions = nn.Parameter(
            torch.empty(config.num_position_buckets, config.num_heads), requires_grad=False
        )
        buckets = [
            _get_relative_position_bucket(relative_position, config, is_decoder=is_decoder)
            for relative_position in range(-self.max_distance, self.max_distance + 1)
        ]
        self.register_buffer("buckets", torch.tensor(buckets), persistent=False)

    def _compute_position_bias(self, relative_positions: Tensor) -> Tensor:
        clamped = relative_positions.clamp(-self.max_distance, self.max_distance)
        bias = self.positions[self.buckets[clamped + self.max_distance]]  # [queries, keys, heads]
        return bias.permute(2, 0, 1)[None].contiguous()

    def _transform_output(self, hidden_states: Tensor) -> Tensor:
        normalized: Tensor = self.norm(hidden_states)
        return normalized


class BartStack(Stack):
    """A stack with absolute position embeddings and a norm on its input."""

    block_class = BartBlock

    def __init__(self, config: MinTLConfig, num_layers: int, *, is_decoder: bool) -> None:
        super().__init__(config, num_layers, is_decoder=is_decoder)
        self.positions = nn.Parameter(
            torch.empty(self.max_distance, config.hidden_size), requires_grad=False
        )

    def _compute_position_bias(self, relative_positions: Tensor) -> Tensor:
        return torch.zeros_like(relative_positions, dtype=torch.float32)[None, None]

    def _transform_input(self, inputs_embeds: Tensor, positions: Tensor, layout: Layout) -> Tensor:
        position_embeddings = self.positions[positions.clamp(max=self.max_distance - 1)]
        embeddings = layout.unpad(layout.pad(inputs_embeds) + position_embeddings)
        normalized: Tensor = self.norm(embeddings)
        return normalized


STACK_CLASSES: dict[str, type[Stack]] = {"t5": T5Stack, "bart": BartStack}


def _get_relative_position_bucket(
    relative_position: int, config: MinTLConfig, *, is_decoder: bool
) -> int:
    """Return T5's bucket: one for each short distance, and log-spaced ones for the rest."""
    # An encoder has half of the buckets for each direction.
    bucket_count = config.num_position_buckets if is_decoder else config.num_position_buckets // 2
    first_bucket = bucket_count if relative_position > 0 and not is_decoder else 0
    distance = abs(relative_position)
    max_exact = bucket_count // 2
    if distance < max_exact:
        return first_bucket + distance
    log_fraction = math.log(distance / max_exact) / math.log(config.max_distance / max_exact)
    bucket = max_exact + int(log_fraction * (bucket_count - max_exact) + 1e-6)
    return first_bucket + min(bucket, bucket_count - 1)
