# @package _global_
# A new head on frozen ImageNet features. docs/finetuning.md goes on from there.
defaults:
  - override /data: image_folder
  - override /optimizer: adam
  - override /schedule: cosine
  - override /model: resnet50

model:
  weights: imagenet  # train.init_from wins over it

optimizer:
  learning_rate: 0.003  # high, since only a single layer learns

train:
  steps: null  # epochs decide
  epochs: ${default:30}  # of the head alone
  trainable: head  # the rest is frozen, batch norm's statistics included
  cache_features: true  # many times faster; the head then sees no augmentation
  unfreeze_epochs: 0  # further epochs in which all weights train; batch norm's statistics stay
  unfreeze_learning_rate: 0.0005  # for those epochs
  keep_checkpoints: 1  # besides the best; each holds the whole frozen body
  monitor: eval/accuracy  # the best checkpoint is the most accurate

tracking:
  log_model: true  # ready for `mlflow models serve`
