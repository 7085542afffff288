"""The memory crossbar, which joins any number of requesters to any number of memories."""
