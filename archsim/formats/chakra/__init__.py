"""Reads and writes MLCommons' Chakra execution traces.

A trace has one file per rank. A file is a sequence of protobuf messages, each after its length: first the metadata,
and then one message per node of the rank's graph of operations.

    wire.py      protobuf's encoding of integers and fields
    messages.py  the metadata and the nodes, from bytes and back
    records.py   splits a file into its messages
    ranks.py     finds and reads the files of a trace
    groups.py    the descriptions of a trace's process groups
"""
