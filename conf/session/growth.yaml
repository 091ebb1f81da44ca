defaults:
  - default
  - _self_

allow_growth: true  # leave the rest of the GPU to others
