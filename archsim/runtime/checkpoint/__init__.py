"""Checkpoints. save.py writes one, archive.py is its file, upgrades/ opens older versions, and restore.py goes on."""
