"""How a model is divided among GPUs."""
