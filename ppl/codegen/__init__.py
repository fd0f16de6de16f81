"""Expressions and loops to machine code. It knows no statistics, and only `engine` loads LLVM."""
