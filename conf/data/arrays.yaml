_target_: tfrig.data.array_file.ArrayFile
path: ???  # an .npz file with x and y, or with x_train, y_train, x_val and y_val
validation_fraction: 0.2  # without x_val or x_test; 0: evaluate on the training data
