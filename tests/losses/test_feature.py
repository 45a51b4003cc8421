import pytest
import torch
from torch import nn
from torchvision.models.vgg import make_layers
from torchvision.transforms.functional import normalize

from eksr.errors import WeightsError
from eksr.losses import FeatureConstraint, PerceptualLoss, vgg_features

SHAPE = [4, 4, "M", 4, 4, "M", 4, 4, 4, "M"]
TAPS = (2, 7, 14)
LAYER_WEIGHTS = (0.2, 0.5, 1.0)


def tapped(layers, image):
    image = normalize(image, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    return [layers[: tap + 1](image) for tap in TAPS]


def fields_by_gradient(tap, height, width):
    """(h, w, H, W) bool: the pixels that reach each feature of a network that blocks nothing."""
    stand_ins = {nn.Conv2d: nn.AvgPool2d(3, 1, 1), nn.MaxPool2d: nn.AvgPool2d(2)}
    linear = nn.Sequential(
        *(stand_ins.get(type(layer), nn.Identity()) for layer in make_layers(SHAPE)[: tap + 1])
    )
    impulses = torch.eye(height * width).view(-1, 1, height, width)
    return (linear(impulses)[:, 0] > 0).permute(1, 2, 0).unflatten(-1, (height, width))


@pytest.mark.parametrize("norm", ["l1", "l2"])
def test_feature_constraint_is_equation_9_in_value_and_gradient(norm):
    layers = make_layers(SHAPE)
    sr, hr = torch.rand(1, 3, 44, 27, requires_grad=True), torch.rand(1, 3, 44, 27)
    boxes = torch.tensor([[2.0, 3, 9, 8], [6, 5, 14, 20]])
    objects = torch.zeros(44, 27, dtype=torch.bool)
    objects[3:8, 2:9] = objects[5:20, 6:14] = True

    expected = 0
    for tap, area, omega, ours, theirs in zip(
        TAPS, (5**2, 14**2, 40**2), LAYER_WEIGHTS, tapped(layers, sr), tapped(layers, hr),
        strict=True,
    ):  # fmt: skip
        w = (fields_by_gradient(tap, 44, 27) & objects).sum(dim=(2, 3)) / area + 0.1
        distance = (ours - theirs).abs() ** (1 if norm == "l1" else 2)
        expected += omega * (distance * w / w.mean()).mean()

    actual = FeatureConstraint(layers, norm=norm, layer_weights=LAYER_WEIGHTS)(sr, hr, [boxes])
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=0)
    gradient, expected_gradient = (torch.autograd.grad(x, sr)[0] for x in (actual, expected))
    assert (gradient - expected_gradient).norm() < 1e-4 * expected_gradient.norm()


def test_an_unlabelled_image_gets_the_perceptual_loss_of_equation_4():
    layers = make_layers(SHAPE)
    sr, hr = torch.rand(2, 1, 3, 16, 16)
    pairs = zip(LAYER_WEIGHTS, tapped(layers, sr), tapped(layers, hr), strict=True)
    expected = sum(omega * (ours - theirs).square().mean() for omega, ours, theirs in pairs)
    plain = PerceptualLoss(layers, layer_weights=LAYER_WEIGHTS)(sr, hr)
    torch.testing.assert_close(plain, expected, rtol=1e-5, atol=0)
    assert FeatureConstraint(layers, layer_weights=LAYER_WEIGHTS)(sr, hr, [None]) == plain


def test_a_vgg_of_full_width_gives_the_same_loss_and_gradient():
    layers = make_layers([layer if layer == "M" else 128 for layer in SHAPE])
    sr, hr = torch.rand(2, 3, 20, 27, requires_grad=True), torch.rand(2, 3, 20, 27)
    pairs = zip(LAYER_WEIGHTS, tapped(layers, sr), tapped(layers, hr), strict=True)
    expected = sum(omega * (ours - theirs).square().mean() for omega, ours, theirs in pairs)
    loss = PerceptualLoss(layers, layer_weights=LAYER_WEIGHTS)
    actual = loss(sr, hr)
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=0)
    ours, theirs = (torch.autograd.grad(value, sr)[0] for value in (actual, expected))
    assert (ours - theirs).norm() < 1e-3 * theirs.norm()
    assert not list(loss.parameters()) and not loss.state_dict()


def test_only_valid_pixels_of_the_named_bands_count():
    sr, hr = torch.rand(2, 1, 4, 16, 16)
    sr.requires_grad_()
    valid = (torch.arange(16) < 9).expand(1, 1, 16, 16)
    loss = FeatureConstraint(make_layers(SHAPE), layer_weights=LAYER_WEIGHTS, rgb_bands=(3, 2, 1))
    loss(sr, torch.where(valid, hr, torch.nan), [torch.tensor([[1.0, 1, 5, 5]])], valid).backward()
    assert sr.grad[:, 1:, :, :9].abs().min() > 0
    assert not sr.grad[:, 0].any() and not sr.grad[..., 9:].any()


def test_vgg_stays_out_of_optimisers_and_checkpoints():
    loss = PerceptualLoss(make_layers(SHAPE), layer_weights=LAYER_WEIGHTS)
    assert not list(loss.parameters()) and not loss.state_dict()


def test_missing_weights_are_an_error(tmp_path):
    with pytest.raises(WeightsError, match=r"absent\.pth"):
        vgg_features("vgg16", tmp_path / "absent.pth")
