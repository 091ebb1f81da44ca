name: keras  # for model=keras: the optimizer of compile(), or else Keras's Adam
learning_rate: null  # null: its own rate or schedule
