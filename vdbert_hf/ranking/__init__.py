"""Numbers only: ranks, metrics, losses, prediction files and ensembles."""
