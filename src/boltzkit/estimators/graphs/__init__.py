"""Models that are one graph of binary units, and the annealer."""
