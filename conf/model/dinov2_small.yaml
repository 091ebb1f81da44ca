# @package _global_
defaults:
  - override /data: digits
  - override /optimizer: adam
  - override /schedule: cosine

model:
  _target_: tfrig.models.dinov2.DinoV2Small
  weights: none  # to start from: none, imagenet (facebook/dinov2-small, downloaded once), or a path
  weight_decay: 0.1  # times half the sum of the head's squared weights
  label_smoothing: 0.1  # the share of each label that is spread over all classes

train:
  steps: null  # epochs decide
  epochs: ${default:10}  # passes over the training data
  batch_size: 8  # on a CPU, a larger one outgrows the caches and is a fifth slower
  monitor: eval/accuracy  # the best checkpoint is the most accurate
