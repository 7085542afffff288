"""Nodelets: multithreaded cores at a memory channel, between which threads migrate."""
