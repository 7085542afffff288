"""Memory traces of gem5, DRAMsim3, Ramulator, Dinero, valgrind and ChampSim."""
