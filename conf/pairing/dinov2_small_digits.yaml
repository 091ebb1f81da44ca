# @package _global_
data:
  image_size: 56  # four patches a side
