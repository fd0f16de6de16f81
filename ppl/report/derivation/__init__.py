"""The working, in symbols.

The typed model is lowered to the compiler's expressions, with a symbol for each datum, size and index. The
compiler's own rules then run on terms that hold no values, so what they find is true for any data.
"""
