"""Data that people have as arrays or as a tf.data.Dataset."""
