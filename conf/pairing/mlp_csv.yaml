# @package _global_
data:
  features: all  # categories and dates too
  missing: fill  # with the training mean, and an indicator
  task: auto  # classes for text or a few whole numbers, and otherwise a number
