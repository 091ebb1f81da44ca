learning_rate: 0.0001  # a transformer that trains all its layers diverges at Adam's usual rate
