# @package _global_
seed: 0
