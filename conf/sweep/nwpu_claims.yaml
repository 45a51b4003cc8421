# @package _global_
# The papers' other claims, beside nwpu_strategies, whose stages it shares.
defaults:  # Hydra checks typed keys before it applies the rows.
  - /row/strategy: regional

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      row/strategy: regional,regional_feature,eks_feature_quarter,l1_x8,eks_feature_x8,rasr_x8,l1_retrained

sweep_name: nwpu_claims
row_name: "${hydra:runtime.choices.row/strategy}"
share_training: true
