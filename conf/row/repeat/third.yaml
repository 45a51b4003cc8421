# @package _global_
seed: 2
