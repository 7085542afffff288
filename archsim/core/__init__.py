"""The event kernel: ticks, events, flat state, ports, random streams and the Simulation."""
