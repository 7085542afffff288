"""A node of nodelets as a cluster's host, on which tasks become kernels and memory traffic."""
