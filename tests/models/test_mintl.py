import pytest
import torch

from tests.support.tiny_backbones import build_tiny_bart, build_tiny_flan, build_tiny_t5
from tod_cli.models.mintl.backbone import convert_pretrained
from tod_cli.models.mintl.featurizer import MinTLFeatures

pytestmark = pytest.mark.torch

ALL_TOKEN_IDS = range(128)


BATCH = [
    MinTLFeatures(
        [*range(20, 120), *range(20, 70), 1],
        [30, 31, 32, 1],
        ALL_TOKEN_IDS,
        3,
        [40, 41],
        [50, 51, 1],
    ),
    MinTLFeatures([20, 1], [*range(30, 60), 1], ALL_TOKEN_IDS),
    MinTLFeatures([25, 26, 27, 1], [1], ALL_TOKEN_IDS, 14, [42], [52, 53, 54, 55, 1]),
]


@pytest.mark.parametrize("features", BATCH)
@pytest.mark.parametrize("build_backbone", [build_tiny_t5, build_tiny_flan, build_tiny_bart])
def test_lev_loss_matches_transformers(features, build_backbone):
    backbone = build_backbone()
    actual, _ = convert_pretrained(backbone, list(ALL_TOKEN_IDS))([features], ALL_TOKEN_IDS)
    labels = torch.tensor([features.lev_ids])
    decoder_input_ids = torch.tensor([[0, *features.lev_ids[:-1]]])
    expected = backbone(
        torch.tensor([features.input_ids]), decoder_input_ids=decoder_input_ids, labels=labels
    ).loss
    assert actual.item() == pytest.approx(expected.item() * len(features.lev_ids), rel=1e-4)


@pytest.mark.parametrize("build_backbone", [build_tiny_t5, build_tiny_bart])
def test_losses_are_unchanged_by_packing(build_backbone):
    model = convert_pretrained(build_backbone(), list(ALL_TOKEN_IDS))
    unpacked_losses = sum(torch.stack(model([features], ALL_TOKEN_IDS)) for features in BATCH)
    assert torch.allclose(torch.stack(model(BATCH, ALL_TOKEN_IDS)), unpacked_losses, rtol=1e-4)


def test_response_loss_reaches_the_encoder_and_its_kb_state():
    model = convert_pretrained(build_tiny_t5(), list(ALL_TOKEN_IDS))
    model(BATCH[:1], ALL_TOKEN_IDS)[1].backward()
    assert model.kb_states.grad.abs().sum(1).nonzero().flatten().tolist() == [3]
    assert model.encoder.blocks[0].wi.weight.grad.any()
    assert model.lev.blocks[0].wi.weight.grad is None
