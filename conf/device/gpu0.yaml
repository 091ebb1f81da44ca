# Any other number works without a file: device=gpu7.
name: gpu:0  # the first GPU as nvidia-smi counts, within CUDA_VISIBLE_DEVICES
