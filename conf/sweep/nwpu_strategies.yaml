# @package _global_
# Every strategy from one L1 start, under one judge, at a laptop's size.
defaults:
  - /row/repeat: first  # Before the row, so that the GAN rows can keep to one seed.
  - /row/strategy: guided  # Included here, so that Hydra knows a guide's keys before the rows.

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      row/repeat: first,second,third
      row/strategy: l1,perceptual,eks_psnr,eks_feature,guided,gan,ldl,eks_gan

sweep_name: nwpu_strategies
row_name: "${hydra:runtime.choices.row/strategy}"
share_training: true
