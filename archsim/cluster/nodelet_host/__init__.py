"""A node of nodelets as a cluster's host, on which tasks become kernels and memory traffic.

host.py declares the host. executor.py takes the tasks that the engine delegates: conveyor.py carries out a transfer,
and task_kernels.py any other task. Both start their DMA bursts and kernels through work.py.
"""
