# @package _global_
# For your own labelled images: the `guided` row of nwpu_strategies, without its judge.
defaults:
  - nwpu_x4_cpu
  - _self_
  - override /dataset: auto
  - override /strategy: guided

warm_start:
  steps: 3000
steps: 2000
batch_size: 4
centred_share: 0.75
