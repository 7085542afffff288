"""A cluster's hosts, GPUs and links, and the routes between its devices.

A *kind of host* is one Host object, which stands for several identical hosts. The *back end* is the network between
the hosts' NICs, and the *front end* is a second one, which leads to shared storage. A *rail* is the NICs that have the
same number in every host. A device's *location* is its host, and its vertex in that host's graph of links. Device and
stripe are defined in archsim/cluster/graph/__init__.py.
"""
