# @package _global_
defaults:
  - gan
  - _self_
  - override /strategy: ldl
