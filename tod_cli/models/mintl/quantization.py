"""Int8 quantization of weights and activations, with a deterministic result for each turn.

Activations are scaled per token, so that the turns of a batch do not affect each other. Weights are
scaled so that AVX2's 16-bit sums of two products cannot saturate, which keeps each product exact.
"""

import torch
from torch import Tensor, nn
from torch.onnx.ops import symbolic

SCALE_SUFFIX = "_scale"  # of the tensor that holds a quantized tensor's scales
INT8_MAX = 127
UINT8_ZERO_POINT = 128


def quantize_matrix(
    matrix: Tensor, stochastic_rounding_generator: torch.Generator | None = None
) -> tuple[Tensor, Tensor]:
    """Quantize `matrix`, [out, in], to int8 levels, [in, out], and a scale for each output.

    Fine-tuning moves a weight by much less than one level, which rounding to nearest would undo.
    With a `stochastic_rounding_generator`, the expected value keeps the change.
    """
    pair_sums = torch.unflatten(matrix, 1, (-1, 2)).sum(2)  # [out, in / 2]
    max_magnitude = torch.maximum(matrix.abs().amax(1), pair_sums.abs().amax(1))  # [out]
    # A rounded pair then sums to at most 128, and 255 * 128 fits in an int16.
    scale = max_magnitude.clamp_min(1e-12) / INT8_MAX
    levels = matrix / scale[:, None]
    if stochastic_rounding_generator is not None:
        noise = torch.rand(levels.shape, generator=stochastic_rounding_generator)
        levels = (levels + noise).floor().clamp(-INT8_MAX, INT8_MAX)
    return levels.round().to(torch.int8).T.contiguous(), scale


def dequantize_weights(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Convert `tensors`, the contents of a weights file, to a float32 state dict."""
    weights = {}
    for name, tensor in tensors.items():
        if name + SCALE_SUFFIX in tensors:
            weights[name] = (tensor * tensors[name + SCALE_SUFFIX]).T
        elif not name.endswith(SCALE_SUFFIX):
            weights[name] = tensor
    return weights


class Int8Linear(nn.Module):
    """The replacement for `nn.Linear` during export. Only ONNX Runtime can execute it."""

    weight: Tensor
    weight_scale: Tensor
    bias: Tensor | None

    def __init__(
        self, linear: nn.Linear, stochastic_rounding_generator: torch.Generator | None
    ) -> None:
        super().__init__()
        weight, scale = quantize_matrix(linear.weight.detach(), stochastic_rounding_generator)
        self.register_buffer("weight", weight)
        self.register_buffer("weight" + SCALE_SUFFIX, scale)
        self.register_buffer("bias", None if linear.bias is None else linear.bias.detach())

    def forward(self, inputs: Tensor) -> Tensor:
        """Emit the ONNX operators that quantize `inputs` and multiply them by the weight."""
        token_scale = inputs.abs().amax(-1, keepdim=True) + 1e-12  # [..., 1]
        level_scale = torch.tensor(1 / INT8_MAX)
        zero_point = torch.tensor(UINT8_ZERO_POINT, dtype=torch.uint8)
        levels = symbolic(
            "QuantizeLinear",
            (inputs / token_scale, level_scale, zero_point),
            dtype=torch.uint8,
            shape=inputs.shape,
        )
        product = symbolic(
            "com.microsoft::MatMulIntegerToFloat",
            (levels, self.weight, level_scale, self.weight_scale, zero_point),
            dtype=torch.float32,
            shape=(*inputs.shape[:-1], self.weight.shape[1]),
            version=1,
        )
        outputs = product * token_scale
        return outputs if self.bias is None else outputs + self.bias
