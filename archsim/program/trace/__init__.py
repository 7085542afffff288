"""Program traces: each thread's operations, without ticks, addresses or values. See docs/program-traces.md."""
