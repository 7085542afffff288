"""Collectives: their algorithms, and the choice among them.

Each algorithm is one file, which defines an `Algorithm` of plan.py; choice.py lists them. An algorithm speaks of
*ranks*, the positions in the collective's group, of which rank 0 is the root. With n ranks, a *block* is one nth of the
buffer. A *chunk* is a piece in which data is pipelined along a chain or a tree.
"""
