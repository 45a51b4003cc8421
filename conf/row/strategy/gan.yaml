# @package _global_
defaults:
  - _shared
  - _self_
  - override /module: gan
  - override /strategy: original

seed: 0  # In every repeat, so later ones find the run finished.
module:
  discriminator: {width: 16}  # As in SRGAN, it has about nine times the generator's weights.
