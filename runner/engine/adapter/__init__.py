"""`model=keras`: a Keras model, as its author made it, behind the contract."""
