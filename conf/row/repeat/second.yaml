# @package _global_
seed: 1
