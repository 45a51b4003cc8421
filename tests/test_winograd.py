import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from eksr.ops.winograd import WinogradConv


def frozen(*channels, **options):
    return nn.Conv2d(*channels, **{"kernel_size": 3, "padding": 1} | options).requires_grad_(False)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(
    ("count", "size"), [(130, (1, 1)), (10, (2, 7)), (3, (8, 8)), (3, (48, 40)), (2, (70, 65))]
)
def test_value_and_gradient_are_the_convolutions(count, size, bias):
    conv = frozen(5, 7, bias=bias)
    images = torch.randn(count, 5, *size, requires_grad=True)
    upstream = torch.randn(count, 7, *size)
    ours, theirs = WinogradConv(conv)(images), conv(images)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=5e-5)
    gradients = (torch.autograd.grad(output, images, upstream) for output in (ours, theirs))
    torch.testing.assert_close(*gradients, rtol=0, atol=5e-5)


def test_a_wide_layer_takes_under_a_third_of_the_arithmetic():
    def operations(layer):
        with FlopCounterMode(display=False) as counter:
            layer(torch.rand(1, 256, 16, 16))
        return counter.get_total_flops()

    layer = WinogradConv(frozen(256, 256))
    operations(layer)  # The first call also transforms the weights.
    assert operations(layer) < operations(layer.conv) / 3


def test_other_precisions_are_left_to_the_convolution():
    layer, images = WinogradConv(frozen(5, 7)), torch.randn(1, 5, 16, 16)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(layer(images), layer.conv(images))
    assert torch.equal(layer.double()(images.double()), layer.conv(images.double()))


def test_it_trains_after_a_first_use_in_inference():
    layer, images = WinogradConv(frozen(2, 2)), torch.randn(1, 2, 16, 16, requires_grad=True)
    with torch.inference_mode():
        layer(images)
    assert torch.autograd.grad(layer(images).sum(), images)[0].any()


@pytest.mark.parametrize(
    "change",
    [{"kernel_size": 5}, {"stride": 2}, {"padding": 0}, {"dilation": 2}, {"groups": 2},
     {"padding_mode": "reflect"}],
)  # fmt: skip
def test_only_a_plain_convolution_suits(change):
    assert WinogradConv.suits(frozen(64, 128))
    assert not WinogradConv.suits(frozen(64, 128, **change))
