"""TensorFlow 1 as the textbooks teach it: flags, pins, a queue, summaries and a Saver."""

import os

import numpy as np
import tensorflow as tf

os.environ["CUDA_VISIBLE_DEVICES"] = "0,1"
tf.app.flags.DEFINE_float("lr", 0.1, "The learning rate.")
tf.app.flags.DEFINE_integer("steps", 30, "How many steps to train for.")
FLAGS = tf.app.flags.FLAGS


def main(_):
    tf.set_random_seed(1)
    xs = np.random.RandomState(0).rand(64, 2).astype("float32")
    row = tf.train.slice_input_producer([xs, xs @ np.float32([[2], [-1]])], shuffle=False)
    x, y = tf.train.batch(row, 8)
    scale = tf.placeholder(tf.float32, ())
    with tf.device("/cpu:0"):
        weights = tf.get_variable("weights", (2, 1))
    with tf.device("/gpu:0"):
        product = tf.matmul(x, weights, name="product")
    loss = tf.reduce_mean(tf.square(product - y), name="loss") * scale
    train = tf.train.GradientDescentOptimizer(FLAGS.lr).minimize(loss, tf.Variable(0, False))
    summary, saver = tf.summary.scalar("mse", loss), tf.train.Saver()
    config = tf.ConfigProto(inter_op_parallelism_threads=3, intra_op_parallelism_threads=3)
    with tf.Session(config=config) as session:
        session.run(tf.global_variables_initializer())
        coordinator, writer = tf.train.Coordinator(), tf.summary.FileWriter("logs")
        threads = tf.train.start_queue_runners(session, coordinator)
        for step in range(1, FLAGS.steps + 1):
            if step % 10:
                session.run(train, {scale: 1})
            else:
                _, value, written = session.run([train, loss, summary], {scale: 1})
                writer.add_summary(written, step)
                print("step %d: loss = %f" % (step, value.reshape(1)))  # noqa: UP031
        saver.save(session, "./model")
        coordinator.request_stop()
        coordinator.join(threads)


if __name__ == "__main__":
    tf.app.run()
