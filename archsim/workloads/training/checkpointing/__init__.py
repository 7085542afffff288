"""The checkpoints of a large model's training, and its campaign under failures.

A checkpoint here is the model's saved state, and not a saved simulation. The cluster simulates one iteration, and then
each *phase* of writing and restoring a checkpoint (storage.py). From those times, a *campaign* plays through the whole
training run with random failures (campaign.py). A *node* is a host with GPUs. A *writer* is a GPU that saves a file of
the checkpoint, and a node's *partner* is the node that keeps a second copy of its files. *Goodput* is the share of a
campaign's time that went into training that was kept.
"""
