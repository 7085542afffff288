"""Simulates one run in turns, for tools/peers/release.py. It uses only what every release of archsim has.

Its argument is the JSON of a ProgramCase's fields. For each line of its input, which is a number of ticks, it simulates
that long, and prints the processor's seconds that this took. Once the run has ended, it adds the memory operations.
"""

import json
import sys
import time

import archsim
from archsim import objects
from archsim.machines.catalog import MACHINES

case = json.loads(sys.argv[1])
machine = MACHINES.load(case["machine"])
for name, value in case["machine_flags"].items():
    setattr(machine, name, value)
system = machine.build()
system.workload = getattr(objects, case["workload"])(**case["workload_flags"])
instance = archsim.instantiate(root=objects.Root(system=system))
for line in sys.stdin:
    start = time.process_time()
    if not instance.finished:
        instance.simulate(int(line))
    seconds = time.process_time() - start
    operations = instance.stats()["system.memOps"] if instance.finished else None
    print(json.dumps([seconds, operations]), flush=True)
