"""The training steps, their optimizers, and the loop that runs them."""
