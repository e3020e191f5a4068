import pytest
import torch

from tod_cli.models.mintl.quantization import quantize_matrix

pytestmark = pytest.mark.torch


def test_quantize_matrix_keeps_a_small_update_with_stochastic_rounding():
    levels, scale = quantize_matrix(
        torch.randn(8, 4096, generator=torch.Generator().manual_seed(0))
    )
    updated_matrix = ((levels + 0.1) * scale).T
    new_levels, new_scale = quantize_matrix(updated_matrix, torch.Generator().manual_seed(0))
    mean_update = (new_levels * new_scale - levels * scale).mean(0) / scale
    assert ((mean_update > 0.07) & (mean_update < 0.13)).all()
    assert new_levels.T.unflatten(1, (-1, 2)).int().sum(2).abs().max() <= 128


def test_quantize_matrix_cannot_saturate_an_int16_sum():
    torch.manual_seed(0)
    matrix = torch.cat([torch.randn(50, 64), torch.ones(1, 64), torch.zeros(1, 64)])
    levels, scale = quantize_matrix(matrix)
    assert 255 * levels.T.int().unflatten(1, (-1, 2)).sum(2).abs().max() <= 32767
    assert ((levels * scale).T - matrix).abs().max() <= scale.max() / 2 + 1e-6
