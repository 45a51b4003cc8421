# @package _global_
defaults:
  - _shared
  - _self_
  - override /module: gan
  - override /strategy: ldl

seed: 0  # In every repeat, so later ones find the run finished.
