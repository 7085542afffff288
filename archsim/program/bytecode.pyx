"""The bytecode's numbers and layout, for the compiler. bytecode.pxd defines them."""

from archsim.core.table cimport probe, struct_dtype

INSTRUCTION = struct_dtype((<Instruction*>probe())[0], sizeof(Instruction))

# The functions of a FUNCTION instruction, by its `variant`. interpreter.pyx has them in the same order.
MATH_FUNCTIONS = (
    "log", "log2", "log10", "log1p", "sqrt", "exp", "expm1", "sin", "cos", "tan", "atan", "tanh",
    "floor", "ceil", "round",
)
