"""The sources and the observers of memory traffic: trace players, generators and monitors."""
