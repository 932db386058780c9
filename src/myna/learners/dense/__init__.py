"""Dense prediction: a head on a grid of features, trained on crops."""
