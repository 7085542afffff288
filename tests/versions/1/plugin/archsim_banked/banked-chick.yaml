version: 1
description: The Emu Chick, with banked memory
base: emu-chick
memory:
  type: BankedMemory
  banks: 4
