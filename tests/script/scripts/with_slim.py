"""TF-Slim's layers and its training loop."""

import tensorflow as tf
import tensorflow.contrib.layers as layers
from tensorflow.python.ops import control_flow_ops

slim = tf.contrib.slim

images = tf.random_uniform((2, 4, 4, 1), seed=0)
with (
    tf.device("/gpu:0"),
    tf.contrib.framework.arg_scope([slim.fully_connected], activation_fn=None),
):
    hidden = slim.fully_connected(layers.flatten(images), 3, normalizer_fn=slim.batch_norm)
    loss = tf.losses.mean_squared_error(tf.ones((2, 1)), slim.fully_connected(hidden, 1))
tf.summary.scalar("losses/total", loss)
loss = control_flow_ops.with_dependencies([], loss)
train = slim.learning.create_train_op(loss, tf.train.GradientDescentOptimizer(0.01))
tf.logging.set_verbosity(tf.logging.INFO)
slim.learning.train(train, "slim_logs", number_of_steps=3)
