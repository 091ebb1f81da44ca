# @package _global_
defaults:
  - override /data: csv
  - override /optimizer: adam
  - override /schedule: cosine

model:
  _target_: tfrig.models.mlp.Mlp
  hidden: [64, 64]  # the units of each hidden layer
  regularization: 1.0  # scales the penalty on the weights; less lets a small table's fit bend more

train:
  steps: ${default:2000}  # raise it for tables of more than about 50,000 rows
  batch_size: 128  # rows a step
