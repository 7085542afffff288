from archsim.mem.dram.channel import DramChannel

class BankByBank(DramChannel):
    """A controller in which every bank prepares its own next row, and the first column command that is ready issues."""
