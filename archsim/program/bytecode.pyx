"""The bytecode's numbers and layout, for the compiler. bytecode.pxd defines them."""

from archsim.core.table cimport probe, struct_dtype

INSTRUCTION = struct_dtype((<Instruction*>probe())[0], sizeof(Instruction))
