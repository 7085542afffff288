"""The models on memory ports: caches, memories, and the sources and observers of their traffic."""
