"""SimObjects, with their parameters, units, ports and proxies, and how a tree of them is instantiated."""
