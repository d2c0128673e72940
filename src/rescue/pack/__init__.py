"""One file that carries a chain's evidence and salvage to another machine.

It is a gzipped tar. `packing` writes it, and `unpacking` trusts none of it.
"""
