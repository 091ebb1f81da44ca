defaults:
  - default
  - _self_

precision: mixed  # bfloat16, or on older GPUs float16 with loss scaling
