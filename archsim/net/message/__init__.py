"""The network of small messages, which queue hop by hop."""
