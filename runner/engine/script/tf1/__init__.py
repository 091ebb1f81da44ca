"""TensorFlow 1's names, mapped onto the libraries in which they live on."""
