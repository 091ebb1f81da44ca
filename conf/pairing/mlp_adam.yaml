learning_rate: 0.01  # standardised inputs allow more than Adam's usual rate
