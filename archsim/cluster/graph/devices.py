"""How a task graph names devices, whatever the cluster. A device is a number, so an array of them is numpy's."""

from enum import IntEnum
from typing import Any

SPAN = 2**24


class DeviceKind(IntEnum):
    GPU = 0
    CPU_NODE = 1
    HOST = 2
    DISK = 3
    STORAGE = 4
    NVSWITCH = 5  # These two are only for collectives that reduce in a switch.
    SWITCH = 6


STORAGE = DeviceKind.STORAGE * SPAN
SWITCH = DeviceKind.SWITCH * SPAN
OF_A_GPU = (DeviceKind.GPU, DeviceKind.HOST, DeviceKind.DISK, DeviceKind.NVSWITCH)


def gpu(number: Any) -> Any:
    """GPUs are numbered through the cluster, host by host."""
    return _device(DeviceKind.GPU, number)


def cpu_node(number: Any) -> Any:
    """The CPU and memory of a host that has no GPU."""
    return _device(DeviceKind.CPU_NODE, number)


def host_of(number: Any) -> Any:
    """The CPU and memory of the host that has this GPU."""
    return _device(DeviceKind.HOST, number)


def disk_of(number: Any) -> Any:
    """The disks of the host that has this GPU."""
    return _device(DeviceKind.DISK, number)


def nvswitch_of(number: Any) -> Any:
    return _device(DeviceKind.NVSWITCH, number)


def device_name(device: int) -> str:
    kind, number = divmod(int(device), SPAN)
    names = (
        "gpu({})",
        "cpu_node({})",
        "host_of({})",
        "disk_of({})",
        "STORAGE",
        "the NVSwitch of gpu({})",
        "the switch",
    )
    return names[kind].format(number)


def _device(kind: DeviceKind, number: Any) -> Any:
    """A number out of range gives a negative device, which the graph refuses, and not one of another kind."""
    if isinstance(number, (list, tuple, range)):
        return [_device(kind, each) for each in number]
    return (int(kind) * SPAN + number + 1) * ((number >= 0) & (number < SPAN)) - 1
