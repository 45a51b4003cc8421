"""The perceptual loss and its gradient in fp32, against the same with torch's convolutions."""

import time

import torch
import workload
from torchvision.models.vgg import cfgs, make_layers

from eksr.hardware import describe_hardware, keep_freed_memory
from eksr.losses import PerceptualLoss
from eksr.ops.winograd import WinogradConv


def with_plain_convolutions(loss: PerceptualLoss) -> PerceptualLoss:
    for index, layer in enumerate(loss.vgg.layers):
        if isinstance(layer, WinogradConv):
            loss.vgg.layers[index] = layer.conv
    return loss


def timed_gradient(
    loss: PerceptualLoss, sr: torch.Tensor, hr: torch.Tensor
) -> tuple[float, torch.Tensor]:
    start = time.perf_counter()
    [gradient] = torch.autograd.grad(loss(sr, hr), sr)
    return time.perf_counter() - start, gradient


def main() -> None:
    keep_freed_memory()
    torch.manual_seed(0)
    print(describe_hardware())
    for name, layout, batch, side in [
        ("VGG16", "D", 1, 48),
        ("VGG16", "D", 4, 128),
        ("VGG19", "E", 4, 256),
    ]:
        layers = make_layers(cfgs[layout]).to(memory_format=torch.channels_last)
        losses = with_plain_convolutions(PerceptualLoss(layers)), PerceptualLoss(layers)
        hr = torch.rand(batch, 3, side, side)
        sr = (hr + 0.1 * torch.randn_like(hr)).requires_grad_()
        expected, found = (timed_gradient(loss, sr, hr)[1] for loss in losses)
        rounds = [[timed_gradient(loss, sr, hr)[0] for loss in losses] for _ in range(5)]
        plain, ours = map(list, zip(*rounds, strict=True))
        print(
            f"{name}, {batch} x {side} px: plain {min(plain):.3f} s, eksr {min(ours):.3f} s, "
            f"{workload.gains(plain, ours)}; the gradients differ by "
            f"{(found - expected).norm() / expected.norm():.0e}"
        )


if __name__ == "__main__":
    main()
