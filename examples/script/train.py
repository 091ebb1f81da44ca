"""A line fitted as a TensorFlow 1 textbook would, pinned to a GPU that may not be there."""

import numpy as np
import tensorflow as tf

tf.app.flags.DEFINE_float("lr", 0.1, "The learning rate.")
tf.app.flags.DEFINE_integer("epochs", 5, "How often to go through the data.")
FLAGS = tf.app.flags.FLAGS


def main(_: list[str]) -> None:
    xs = np.random.RandomState(0).rand(50, 8, 1)
    x, y = tf.placeholder(tf.float32, (8, 1)), tf.placeholder(tf.float32, (8, 1))
    with tf.device("/gpu:0"):
        slope, offset = tf.Variable(0.0, name="slope"), tf.Variable(0.0, name="offset")
        loss = tf.reduce_mean(tf.square(slope * x + offset - y))
    step = tf.train.get_or_create_global_step()
    train = tf.train.GradientDescentOptimizer(FLAGS.lr).minimize(loss, step)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for epoch in range(1, FLAGS.epochs + 1):
            for batch in xs:
                _, value = session.run([train, loss], {x: batch, y: 2 * batch + 1})
            print(f"epoch {epoch}: loss = {value:.6f}")


if __name__ == "__main__":
    tf.app.run()
