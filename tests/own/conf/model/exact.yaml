_target_: keras_odd.Exact
