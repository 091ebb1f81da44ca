# @package _global_
data:
  _target_: tfrig.data.python_function.PythonFunction
  source: ???  # module.function, which returns (train, validation): Datasets, or (x, y)
  arguments: {}  # for the function, such as data.arguments.year=2024
  validation_fraction: 0.2  # of arrays that come alone; 0: evaluate on the training data

train:
  batch_size: null  # a Dataset's own, or else 32
