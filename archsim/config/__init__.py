"""Declarations: SimObjects with their parameters, units, ports and proxies, and the YAML that sets them.

Nothing here runs a simulation. `archsim.runtime` turns a declared tree into one.
"""
