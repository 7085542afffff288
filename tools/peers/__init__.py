"""The nodelet model written again on SimPy: the peer in tools/bench, and an oracle in the tests."""
