# @package _global_
# Finds the fastest device, XLA, precision, threads and batch size here. docs/tuning.md says how.
defaults:
  - override /hydra/sweeper: speed

hydra:
  mode: MULTIRUN
