"""Reads and writes the memory traces of gem5, DRAMsim3, Ramulator, Dinero, valgrind and ChampSim.

Every format becomes arrays of one kind of record, which record.pxd defines.

    reader.py    reads a file of any format, a chunk at a time
    writer.py    writes records in another format
    conversion.py, trace_info.py   what `archsim trace convert` and `archsim trace info` do
    census.py    counts what a trace holds
    formats.py   the table of formats
    detect.py    tells a file's format from its start
    text.pyx, gem5.pyx, champsim.py   the scanners, which turn a file's bytes into records
"""
