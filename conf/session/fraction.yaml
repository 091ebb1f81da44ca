defaults:
  - default
  - _self_

per_process_gpu_memory_fraction: 0.5  # take at most half of the GPU
