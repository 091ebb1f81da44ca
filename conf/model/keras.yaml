# @package _global_
# A Keras model as it is. docs/keras.md has examples.
defaults:
  - override /data: digits
  - override /optimizer: keras

model:
  _target_: tfrig.engine.adapter.model.KerasModel
  source: ???  # module.function, a .keras or .h5 file, or a name in keras.applications
  arguments: {}  # for the function, such as model.arguments.units=64
  loss: null  # a Keras loss by name; null: that of compile(), or else the usual one for the data
  weights: none  # none: those that the model has; imagenet, for an application; a run; or a file

train:
  steps: null  # epochs decide
  epochs: ${default:10}  # passes over the training data
