"""Readers and writers of other people's file formats: traces, data sets, layer profiles and measurements."""
