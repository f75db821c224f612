"""CPU kernels that only deep belief networks and deep Boltzmann machines need."""
