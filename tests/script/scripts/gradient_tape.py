"""An eager loop, with a pinned function, summaries, a checkpoint, a thread and `tfrig.log`."""

import threading

import tensorflow as tf

import tfrig


@tf.function
def inspect(weights):
    with tf.device("/gpu:0"):
        return tf.math.l2_normalize(weights, name="pinned")


tf.random.set_seed(0)
weights = tf.Variable(tf.random.normal((2, 1)), name="weights")
data = tf.data.Dataset.from_tensor_slices(tf.random.uniform((20, 2))).map(tf.sqrt).batch(4)
writer = tf.summary.create_file_writer("logs/train")
for step, x in enumerate(data, 1):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(x @ weights - 1))
    weights.assign_sub(0.1 * tape.gradient(loss, weights))
    with writer.as_default():
        tf.summary.scalar("written", loss, step)
    tfrig.log(step, loss=loss, val_loss=2 * loss)
    tf.print("printed:", loss)
    print("loss", float(loss))
print("direction", inspect(weights).numpy().tolist())
thread = threading.Thread(target=lambda: tf.tanh(tf.random.uniform((2,))))
thread.start()
thread.join()
tf.train.Checkpoint(weights=weights).save("saved/weights")
