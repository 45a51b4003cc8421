"""Frozen 3x3 convolutions with a quarter of the multiplications (Lavin and Gray, 2016).

A row of a tile is a polynomial, so filtering it is a product at six points. Torch has no such
kernel for CPUs, where wide fp32 convolutions are bound by arithmetic.
"""

from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional as F

STEP = 4
"""The side of a tile of the output."""
SPAN = STEP + 2
"""The side of the tile of the input that it needs."""
POINTS = (0, 1, -1, 0.5, -2)
"""With infinity. They round less than the usual 0, ±1 and ±2 (Barabasz et al., 2020)."""
TILES_AT_ONCE = 256
"""Enough for a fast matrix product. More would only leave the cache."""
FEWEST_PIXELS = 128
"""With fewer, reading the larger kernels costs more than the arithmetic saves."""


def _powers(terms: int) -> Tensor:
    """The matrix that evaluates a polynomial at the points."""
    finite = torch.tensor(POINTS, dtype=torch.float64)[:, None] ** torch.arange(terms)
    return torch.cat([finite, torch.eye(terms)[-1:]])


def _along_both_axes(matrix: Tensor) -> Tensor:
    return torch.kron(matrix.contiguous(), matrix.contiguous()).float()


_KERNEL_TO_POINTS = _along_both_axes(_powers(3))
_TILE_TO_POINTS = _along_both_axes(_powers(SPAN).inverse().T)
_POINTS_TO_TILE = _along_both_axes(_powers(STEP).T)


class WinogradConv(nn.Module):
    """The same as a frozen `conv`, which still does the work on GPUs, in bf16 and on few pixels."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv

    @staticmethod
    def suits(conv: nn.Conv2d) -> bool:
        """Whether `conv` is a plain 3x3 that is wide enough to repay the transforms."""
        layout = (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups)
        plain = layout == ((3, 3), (1, 1), (1, 1), (1, 1), 1) and conv.padding_mode == "zeros"
        return plain and conv.in_channels >= 64 and conv.out_channels >= 128

    def forward(self, images: Tensor) -> Tensor:
        count, _, height, width = images.shape
        in_fp32 = images.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if not (images.is_cpu and in_fp32) or count * height * width < FEWEST_PIXELS:
            return self.conv(images)
        margins = (0, 0, 1, 1 + -width % STEP, 1, 1 + -height % STEP)
        groups = images.movedim(1, -1).split(max(1, TILES_AT_ONCE * STEP**2 // (height * width)))
        output = torch.cat([self._filter(F.pad(group, margins)) for group in groups])
        output = output[:, :height, :width]
        if self.conv.bias is not None:
            output = output + self.conv.bias
        return output.movedim(-1, 1)

    def _filter(self, padded: Tensor) -> Tensor:
        """(N, H + 2, W + 2, C) to (N, H, W, C'), for H and W of whole tiles."""
        pixels = torch.arange(padded.shape[:3].numel()).view(padded.shape[:3])
        # Picked by index, because the gradient of `unfold` is slower than the convolution.
        index = pixels.unfold(1, SPAN, STEP).unfold(2, SPAN, STEP)
        tiles = padded.flatten(0, 2).index_select(0, index.flatten()).unflatten(0, (-1, SPAN**2))
        at_points = _TILE_TO_POINTS.expand(len(tiles), -1, -1).bmm(tiles)
        products = at_points.transpose(0, 1).bmm(self._kernels).transpose(0, 1)
        filtered = _POINTS_TO_TILE.expand(len(tiles), -1, -1).bmm(products)
        grid = filtered.view(*index.shape[:3], STEP, STEP, -1).transpose(2, 3)
        return grid.reshape(len(padded), padded.shape[1] - 2, padded.shape[2] - 2, -1)

    @cached_property
    def _kernels(self) -> Tensor:
        """(points, C, C'). Made on first use, as they take four times the weights' memory."""
        with torch.inference_mode(False):  # Or a later training step could not use them.
            taps = self.conv.weight.detach().permute(2, 3, 1, 0).flatten(0, 1)
            return torch.tensordot(_KERNEL_TO_POINTS, taps, dims=1)
