"""Other parts in the places of the paper's. `elmo_tf.layers` exports their layers."""
