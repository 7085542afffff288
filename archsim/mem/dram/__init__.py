"""DRAM: its devices, and the controller that schedules their commands."""
