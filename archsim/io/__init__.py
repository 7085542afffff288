"""Reads users' files, and writes every file that archsim writes.

`guard` knows which files a command reads and writes, and refuses an output that would destroy one of them.
`staging` holds the one function that gives a new file its name. `outdir` builds the results folder on both.
"""
