# mypy: disable-error-code="assignment"
"""The DRAM channels that `--mem-type` names. Each is DDR4_2400_8x8 but for what it lists."""

from archsim.mem.dram.interface import DRAMInterface


class DDR4_2400_8x8(DRAMInterface):
    """64 bits of DDR4-2400, 19.2 GB/s, as in gem5."""


class DDR4_1600_1x8(DRAMInterface):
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
