"""How a task graph names devices, whatever the cluster.

A device is one integer, `kind * DEVICES_PER_KIND + number`, so that many devices are a numpy array. For example,
`gpu(5)` is 5, and `host_of(5)`, the CPU of the host that has GPU 5, is `2 * DEVICES_PER_KIND + 5`.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from archsim.core.arrays import Ints

DEVICES_PER_KIND = 2**24  # The numbers that are set aside for each kind of device.
NO_DEVICE = -1

# The functions below turn one number into one device, an array into an array, and a sequence into a list.
Numbers = TypeVar("Numbers", int, Ints, Sequence[int])


class DeviceKind(IntEnum):
    """The kinds of device.

    Checks rely on their order: the kinds up to HOST compute, and those up to STORAGE may stand in a workload's graph.
    """

    GPU = 0
    CPU_NODE = 1  # A host without GPUs.
    HOST = 2  # The CPU and memory of a host with GPUs.
    DISK = 3
    STORAGE = 4  # The shared storage behind the front-end network.
    # The last two occur only in collectives that reduce in a switch.
    NVSWITCH = 5
    SWITCH = 6  # The one switch of a star.


STORAGE = DeviceKind.STORAGE * DEVICES_PER_KIND
SWITCH = DeviceKind.SWITCH * DEVICES_PER_KIND
# The kinds whose number is a GPU's. Such a device is that GPU, or belongs to that GPU's host.
OF_A_GPU = (DeviceKind.GPU, DeviceKind.HOST, DeviceKind.DISK, DeviceKind.NVSWITCH)

_NAME_FORMATS = {
    DeviceKind.GPU: "gpu({})",
    DeviceKind.CPU_NODE: "cpu_node({})",
    DeviceKind.HOST: "host_of({})",
    DeviceKind.DISK: "disk_of({})",
    DeviceKind.STORAGE: "STORAGE",
    DeviceKind.NVSWITCH: "the NVSwitch of gpu({})",
    DeviceKind.SWITCH: "the switch",
}


def gpu(number: Numbers) -> Numbers:
    """Returns the device of a GPU. GPUs are numbered through the cluster, host by host."""
    return _device(DeviceKind.GPU, number)


def cpu_node(number: Numbers) -> Numbers:
    """Returns the device for the CPU and memory of a host that has no GPU. Such hosts are numbered from 0."""
    return _device(DeviceKind.CPU_NODE, number)


def host_of(number: Numbers) -> Numbers:
    """Returns the device for the CPU and memory of the host that has the GPU with this number."""
    return _device(DeviceKind.HOST, number)


def disk_of(number: Numbers) -> Numbers:
    """Returns the device for the disks of the host that has the GPU with this number."""
    return _device(DeviceKind.DISK, number)


def nvswitch_of(number: Numbers) -> Numbers:
    """Returns the device for the NVSwitch of the host that has the GPU with this number."""
    return _device(DeviceKind.NVSWITCH, number)


def kinds_and_numbers(devices: ArrayLike) -> tuple[Ints, Ints]:
    """Decodes devices: returns the DeviceKind of each, and its number within that kind."""
    kinds, numbers = np.divmod(np.asarray(devices, np.int64), DEVICES_PER_KIND)
    return kinds, numbers


def device_name(device: int) -> str:
    """Returns a device's name for a message, as a user would write it: `gpu(3)`, `host_of(8)`."""
    kind, number = divmod(int(device), DEVICES_PER_KIND)
    return _NAME_FORMATS[DeviceKind(kind)].format(number)


@overload
def _device(kind: DeviceKind, number: int) -> int: ...
@overload
def _device(kind: DeviceKind, number: Ints) -> Ints: ...
@overload
def _device(kind: DeviceKind, number: Sequence[int]) -> Sequence[int]: ...
def _device(kind: DeviceKind, number: int | Ints | Sequence[int]) -> int | Ints | Sequence[int]:
    """Encodes a kind and a number as a device.

    A number that is out of range gives NO_DEVICE, which the graph refuses, rather than a device of another kind.
    """
    first = int(kind) * DEVICES_PER_KIND
    if isinstance(number, (int, np.integer)):
        return first + number if 0 <= number < DEVICES_PER_KIND else NO_DEVICE
    if isinstance(number, (list, tuple, range)):
        return [_device(kind, each) for each in number]
    numbers = np.asarray(number)
    return np.where((numbers >= 0) & (numbers < DEVICES_PER_KIND), first + numbers, np.int64(NO_DEVICE))
