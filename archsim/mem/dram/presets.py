# mypy: disable-error-code="assignment"
"""The DRAM channels that `--mem-type` names. Each has the shape and times of DDR4_2400_8x8 but for what it lists.

The currents are those of gem5 24.0's DRAMInterface.py, which has them from Micron's data sheets.
"""

from archsim.mem.dram.interface import DRAMInterface


class DDR4_2400_8x8(DRAMInterface):
    """64 bits of DDR4-2400, 19.2 GB/s, as in gem5."""

    VDD = "1.2V"
    VDD2 = "2.5V"
    IDD0 = "48mA"
    IDD2N = "34mA"
    IDD3N = "43mA"
    IDD4R = "135mA"
    IDD4W = "123mA"
    IDD5 = "250mA"
    IDD02 = IDD3N2 = "3mA"


class DDR4_1600_1x8(DDR4_2400_8x8):
    """The Emu Chick's narrow channel: 8 bits of DDR4-1600, 1.6 GB/s."""

    # Width and rate are published (Hein et al., IPDPSW 2018). The rest is assumed to be one device of
    # DDR4_2400_8x8, with the times that are whole clocks scaled.
    size = "8GiB"
    burst_size = "8B"
    row_size = "1KiB"
    ranks_per_channel = 1
    tCK = "1.25ns"
    tBURST = tRRD = tRRD_L = "5ns"
    tCCD_L = "6.25ns"
    tRTW = tCS = "2.5ns"
    devices_per_rank = 1


class DDR5_4400_4x8(DRAMInterface):
    """One 32-bit channel of DDR5-4400, 17.6 GB/s. gem5's holds 2 GiB, not 8, and uses close_adaptive."""

    # These are gem5's times. Its tWTR and tWTR_L include tCWL, which is taken out here. Its rows are 1 KiB per rank;
    # these are 1 KiB per device, the page for which its times are given.
    size = "8GiB"
    row_size = "4KiB"
    ranks_per_channel = 1
    banks_per_rank = 32
    bank_groups_per_rank = 8
    tCK = "0.454ns"
    tBURST = tRRD = "3.632ns"
    tRCD = tCL = tRP = tXAW = "14.545ns"
    tCWL = "13.637ns"
    tRRD_L = "5ns"
    tWR = "30ns"
    tWTR = "2.5ns"
    tWTR_L = "10ns"
    tRTW = "2.497ns"
    tCS = "1ns"
    tRFC = "295ns"
    tREFI = "3.9us"
    devices_per_rank = 4
    VDD = "1.1V"
    IDD0 = "122mA"
    IDD2N = "92mA"
    IDD3N = "142mA"
    IDD4R = "530mA"
    IDD4W = "479mA"
    IDD5 = "277mA"


class DDR5_6400_4x8(DDR5_4400_4x8):
    """One 32-bit channel of DDR5-6400, 25.6 GB/s. It differs from gem5's as DDR5_4400_4x8 does."""

    tCK = "0.312ns"
    tBURST = tRRD = "2.496ns"
    tRCD = tCL = tRP = "14.375ns"
    tCWL = "13.751ns"
    tXAW = "10ns"
    tRTW = "1.716ns"


class LPDDR5_6400_1x16_BG_BL32(DRAMInterface):
    """16 bits of LPDDR5-6400, 12.8 GB/s, with gem5's shape and times. Two bursts can weave into each other's gaps."""

    size = "1GiB"
    row_size = "2KiB"
    ranks_per_channel = 1
    page_policy = "close_adaptive"
    activate_cycles = 2
    tCK = tRTW = "1.25ns"
    tBURST = "7.5ns"
    tBURST_MIN = tCS = "2.5ns"
    tCCD_L = "10ns"
    tRCD = tRP = "18ns"
    tCL = tCWL = "21.25ns"
    tRAS = "42ns"
    tRRD = tRRD_L = "5ns"
    tXAW = "20ns"
    tWR = "34ns"
    tWTR = "6.25ns"
    tWTR_L = "14.5ns"  # 12 ns, which count from 2.5 ns after the data's end.
    tRTP = "4.59ns"
    tRFC = "210ns"
    tREFI = "3.9us"
    devices_per_rank = 1
    byte_energy = "40pJ"  # Assumed.


class HBM_2000_4H_1x64(DRAMInterface):
    """One 64-bit pseudo-channel of HBM2, 16 GB/s, of a stack's 16. gem5's uses close_adaptive."""

    # gem5's shape and times, with one tRCD for reads and writes.
    size = "256MiB"
    burst_size = "32B"
    row_size = "1KiB"
    ranks_per_channel = 1
    tCK = "1ns"
    tBURST = "2ns"
    tCCD_L = "3ns"
    tRCD = "12ns"
    tCL = tRTW = "18ns"
    tCWL = "7ns"
    tRP = tWR = "14ns"
    tRAS = "28ns"
    tRRD = tWTR = "4ns"
    tRRD_L = "6ns"
    tXAW = "16ns"
    tWTR_L = "9ns"
    tRTP = "5ns"
    tCS = "0ns"
    tRFC = "220ns"
    tREFI = "3.9us"
    activate_cycles = 2
    devices_per_rank = 1
    byte_energy = "31.76pJ"  # 3.97 pJ per bit: O'Connor et al., MICRO 2017.


class DDR3_1600_8x8(DRAMInterface):
    """64 bits of DDR3-1600, 12.8 GB/s, with the times of the 11-11-11 grade. gem5's holds 8 GiB, not 16."""

    banks_per_rank = 8
    bank_groups_per_rank = 1
    tCK = "1.25ns"
    tBURST = tCCD_L = "5ns"
    tRCD = tCL = tCWL = tRP = "13.75ns"
    tRAS = "35ns"
    tRRD = tRRD_L = "6ns"
    tXAW = "30ns"
    tWTR = "7.5ns"
    tRTW = tCS = "2.5ns"
    tRFC = "260ns"
    VDD = "1.5V"
    IDD0 = "55mA"
    IDD2N = "32mA"
    IDD3N = "38mA"
    IDD4R = "157mA"
    IDD4W = "125mA"
    IDD5 = "235mA"
