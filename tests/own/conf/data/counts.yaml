_target_: keras_odd.Arrays
kind: column
