# @package _global_
# The papers' other claims, with one seed. It shares the stages of nwpu_strategies.
defaults:  # Hydra checks typed keys before it applies the rows.
  - /row/strategy: regional

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      row/strategy: l1,regional,eks_psnr,regional_feature,eks_feature,eks_feature_quarter,l1_x8,eks_feature_x8,rasr_x8,l1_retrained

sweep_name: nwpu_claims
row_name: "${hydra:runtime.choices.row/strategy}"
share_training: true
