"""Loading and running trained models, and post-processing their predictions."""
