"""tf.layers, recurrent cells, and Keras in a graph."""

import numpy as np
import tensorflow as tf
from tensorflow.contrib import rnn
from tensorflow.keras.layers import Dense

xs = np.random.RandomState(0).rand(4, 3, 2).astype(np.float)
x = tf.placeholder(tf.float32, (4, 3, 2))
states, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(3), x, dtype=tf.float32)
outputs, _ = rnn.static_rnn(rnn.BasicLSTMCell(3), tf.unstack(states, axis=1), dtype=tf.float32)
normal = tf.layers.batch_normalization(outputs[-1], training=True)
loss = tf.losses.mean_squared_error(xs[:, 0, :1], tf.layers.dense(normal, 1, name="top"))
train = tf.train.AdamOptimizer(0.01).minimize(loss)
with tf.Session() as session:
    tf.global_variables_initializer().run()
    for _ in range(3):
        print("loss", session.run([train, loss], {x: xs})[1])

with tf.Graph().as_default():
    model = tf.keras.Sequential([Dense(1, input_shape=(2,), name="of_keras")])
    model.compile("sgd", "mse")
    model.fit(xs[:, 0], xs[:, 1, :1], verbose=0)
