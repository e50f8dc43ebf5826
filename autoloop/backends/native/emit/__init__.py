"""From the IR, which has values, to LLVM's text, which has memory.

A value of one element is a register. Any other is a `Cell`: a place in a buffer, or a recipe for each element, which
is followed only inside the loop that needs it. `memory` decides when a write is in place.
"""
