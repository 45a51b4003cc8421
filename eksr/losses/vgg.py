"""VGG's features, and the part of the image that each of them sees."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from eksr.ops.winograd import WinogradConv
from eksr.pretrained import imagenet_normalise


@dataclass(frozen=True)
class ReceptiveField:
    """Feature i sees the `size` pixels from `offset + i * stride`, along either axis."""

    size: int = 1
    stride: int = 1
    offset: int = 0

    def after(self, layer: nn.Module) -> ReceptiveField:
        if not isinstance(layer, nn.Conv2d | nn.MaxPool2d):
            return self
        kernel, stride, padding = (
            value if isinstance(value, int) else int(value[0])
            for value in (layer.kernel_size, layer.stride, layer.padding)
        )
        return ReceptiveField(
            size=self.size + (kernel - 1) * self.stride,
            stride=self.stride * stride,
            offset=self.offset - padding * self.stride,
        )

    def spans(self, features: int, pixels: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """Where each feature's field starts and ends within the image."""
        starts = self.offset + self.stride * torch.arange(features, device=device)
        return starts.clamp(0, pixels), (starts + self.size).clamp(0, pixels)


class BlockOutputs(nn.Module):
    """The last convolution of each of VGG's first `blocks` blocks, before its ReLU."""

    def __init__(self, layers: nn.Sequential, blocks: int) -> None:
        super().__init__()
        pools = [index for index, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d)]
        if not 0 < blocks <= len(pools):
            raise ValueError(f"Give layer weights for 1 to {len(pools)} blocks, not {blocks}.")
        self.taps = [pool - 2 for pool in pools[:blocks]]
        self.layers = deepcopy(nn.Sequential(*list(layers)[: self.taps[-1] + 1]))
        self.fields: list[ReceptiveField] = []
        field = ReceptiveField()
        for index, layer in enumerate(self.layers):
            _hide_weights(layer)
            field = field.after(layer)
            if index in self.taps:
                self.fields.append(field)
            if isinstance(layer, nn.Conv2d) and WinogradConv.suits(layer):
                self.layers[index] = WinogradConv(layer)
            if index - 1 in self.taps:
                self.layers[index] = nn.ReLU()  # In place, it would overwrite the tapped features.

    def forward(self, rgb: Tensor) -> list[Tensor]:
        return list(self._tapped(imagenet_normalise(rgb)))

    def _tapped(self, features: Tensor) -> Iterator[Tensor]:
        features = features.contiguous(memory_format=torch.channels_last)
        for index, layer in enumerate(self.layers):
            features = layer(features)
            if index in self.taps:
                yield features


def _hide_weights(layer: nn.Module) -> None:
    """Make frozen weights unsaved buffers, out of reach of optimisers and checkpoints."""
    for name, parameter in list(layer.named_parameters()):
        delattr(layer, name)
        layer.register_buffer(name, parameter.detach(), persistent=False)
