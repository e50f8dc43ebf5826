"""Compiles the IR to machine code with LLVM."""
