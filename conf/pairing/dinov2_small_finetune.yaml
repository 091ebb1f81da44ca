# @package _global_
train:
  unfreeze_learning_rate: 0.00002  # a transformer forgets its pretraining at a ResNet's rate
