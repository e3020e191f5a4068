"""MinTL split into the graphs that inference runs. Caches are flat lists: key, value, key, ..."""

from itertools import chain

from torch import Tensor, nn

from tod_cli.models.mintl.layers import Layout
from tod_cli.models.mintl.network import MinTLNetwork


class EncoderGraph(nn.Module):
    """The encoder, followed by the decoders' cross-attention projections."""

    def __init__(self, network: MinTLNetwork) -> None:
        super().__init__()
        self.model = network

    def forward(self, inputs_embeds: Tensor) -> list[Tensor]:
        """Return each decoder's cross-attention cache for `inputs_embeds`, [1, length, hidden]."""
        encoder_states, _ = self.model.encoder(inputs_embeds, Layout())
        cache = self.model.lev.project_encoder_states(encoder_states, Layout())
        if self.model.reply is not None:
            cache += self.model.reply.project_encoder_states(encoder_states, Layout())
        return list(chain.from_iterable(cache))


class DecoderGraph(nn.Module):
    """One step of the decoder `decoder_name`, over one or more new tokens."""

    def __init__(self, network: MinTLNetwork, decoder_name: str) -> None:
        super().__init__()
        self.model = network
        self.decoder_name = decoder_name

    def forward(self, inputs_embeds: Tensor, padding_bias: Tensor, *cache: Tensor) -> list[Tensor]:
        """Return the hidden states of `inputs_embeds`, [batch, new, hidden], then the new past.

        `cache` is the cross-attention cache, which `padding_bias` masks, then the past.
        """
        key_values = list(zip(cache[::2], cache[1::2], strict=True))
        layer_count = len(key_values) // 2
        cross_attention_cache = key_values[:layer_count]
        past_key_values = key_values[layer_count:]
        decoder = getattr(self.model, self.decoder_name)
        hidden_states, present_key_values = decoder(
            inputs_embeds, Layout(), padding_bias, cross_attention_cache, past_key_values
        )
        return [hidden_states, *chain.from_iterable(present_key_values)]


def build_graphs(network: MinTLNetwork) -> dict[str, nn.Module]:
    """Return the graphs of `network` by name. They share its weights."""
    encoder_name, *decoder_names = network.config.graph_names
    graphs: dict[str, nn.Module] = {encoder_name: EncoderGraph(network)}
    for name in decoder_names:
        graphs[name] = DecoderGraph(network, name)
    return graphs
