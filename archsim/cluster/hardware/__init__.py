"""A cluster's hosts, GPUs and links, and the routes between its devices."""
