"""The training stages, on the Trainer of transformers."""
