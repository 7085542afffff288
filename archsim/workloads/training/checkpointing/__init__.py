"""The checkpoints of a large model's training, and its campaign under failures."""
