# mypy: disable-error-code="assignment, misc"
"""gem5's DRAM channels, with the figures of its DRAMInterface.py.

A channel that archsim has too takes its times and currents from archsim's, and lists what gem5 has otherwise.
"""

from archsim.gem5.dram import DRAMInterface
from archsim.mem.dram import presets


class DDR3_1600_8x8(DRAMInterface, presets.DDR3_1600_8x8):
    """64 bits of DDR3-1600."""

    device_size = "512MiB"
    device_bus_width = 8
    burst_length = 8
    device_rowbuffer_size = "1KiB"


class DDR3_2133_8x8(DDR3_1600_8x8):
    """64 bits of DDR3-2133."""

    tCK = "0.938ns"
    tBURST = "3.752ns"
    tRCD = tCL = tRP = "13.09ns"
    tRAS = "33ns"
    tRRD = "5ns"
    tXAW = "25ns"
    IDD0 = "70mA"
    IDD2N = "37mA"
    IDD3N = "44mA"
    IDD4R = "191mA"
    IDD4W = "157mA"
    IDD5 = "250mA"


class DDR4_2400_8x8(DRAMInterface, presets.DDR4_2400_8x8):
    """64 bits of DDR4-2400, from devices of 8 bits."""

    device_size = "1GiB"
    device_bus_width = 8
    burst_length = 8
    device_rowbuffer_size = "1KiB"
    bank_groups_per_rank = 4
    read_buffer_size = 64
    write_buffer_size = 128


class DDR4_2400_16x4(DDR4_2400_8x8):
    """64 bits of DDR4-2400, from devices of 4 bits."""

    devices_per_rank = 16
    device_bus_width = 4
    device_rowbuffer_size = "512B"
    tXAW = "13.328ns"
    IDD0 = "43mA"
    IDD3N = "38mA"
    IDD4R = "110mA"
    IDD4W = "103mA"


class DDR4_2400_4x16(DDR4_2400_8x8):
    """64 bits of DDR4-2400, from one rank of devices of 16 bits."""

    devices_per_rank = 4
    device_bus_width = 16
    device_rowbuffer_size = "2KiB"
    ranks_per_channel = 1
    banks_per_rank = 8
    bank_groups_per_rank = 2
    tRRD = "5.3ns"
    tRRD_L = "6.4ns"
    tXAW = "30ns"
    IDD0 = "80mA"
    IDD02 = "4mA"
    IDD3N = "47mA"
    IDD4R = "243mA"
    IDD4W = "228mA"
    IDD5 = "280mA"


class DDR5_4400_4x8(DRAMInterface, presets.DDR5_4400_4x8):
    """One 32-bit channel of DDR5-4400."""

    device_size = "512MiB"
    device_bus_width = 8
    burst_length = 16
    device_rowbuffer_size = "256B"
    bank_groups_per_rank = 8
    read_buffer_size = 64
    page_policy = "close_adaptive"
    tCWL = "13.637ns"
    # gem5's two times include tCWL, although it counts them from the end of the data. They are kept as it has them.
    tWTR = "16.137ns"
    tWTR_L = "23.637ns"


class DDR5_6400_4x8(DDR5_4400_4x8, presets.DDR5_6400_4x8):
    """One 32-bit channel of DDR5-6400."""

    tCWL = "13.751ns"
    tWTR = "16.251ns"
    tWTR_L = "23.751ns"


class DDR5_8400_4x8(DDR5_6400_4x8):
    """One 32-bit channel of DDR5-8400."""

    tCK = "0.238ns"
    tBURST = tRRD = "1.904ns"
    tRCD = tCL = tRP = "14.285ns"
    tCWL = "13.809ns"
    tRTW = "1.309ns"
    tWTR = "16.309ns"
    tWTR_L = "23.809ns"


class HBM_2000_4H_1x64(DRAMInterface, presets.HBM_2000_4H_1x64):
    """One 64-bit pseudo-channel of HBM2."""

    device_size = "256MiB"
    device_bus_width = 64
    burst_length = 4
    device_rowbuffer_size = "1KiB"
    bank_groups_per_rank = 4
    read_buffer_size = 64
    page_policy = "close_adaptive"
    two_cycle_activate = True
    tRCD_WR = "6ns"
    tCWL = "7ns"
    tWTR_L = "9ns"


class LPDDR5_6400_1x16_BG_BL32(DRAMInterface, presets.LPDDR5_6400_1x16_BG_BL32):
    """16 bits of LPDDR5-6400, with bank groups and long bursts."""

    device_size = "1GiB"
    device_bus_width = 16
    burst_length = 32
    device_rowbuffer_size = "2KiB"
    bank_groups_per_rank = 4
    read_buffer_size = 64
    two_cycle_activate = True
    tWTR_L = "14.5ns"  # gem5's 12 ns count from 2.5 ns after the data's end.
