"""What detection and segmentation share: a head on a grid of features, and its training on crops."""
