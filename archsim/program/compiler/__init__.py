"""Compiles kernels to register bytecode.

`source` reads a kernel, `statements`, `expressions` and `calls` turn it into the instructions of `ir` on any
number of registers, `registers` packs those into a frame, and `link` encodes a whole program. Calls are
inlined, because a context that migrates has no stack. `arrays`, `parallel` and `messages` compile the accesses to
arrays, parallel loops, and `print` and `assert`.
"""

from archsim.program.compiler.ir import Target
from archsim.program.compiler.link import Program, compile_program

__all__ = ["Program", "Target", "compile_program"]
