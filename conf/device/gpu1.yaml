name: gpu:1  # the second GPU as nvidia-smi counts, within CUDA_VISIBLE_DEVICES
