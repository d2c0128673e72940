"""One file that carries a chain's evidence and salvage to another machine.

It is a gzipped tar. `contents` says what is in it, `packing` writes it, and `unpacking` trusts none of it.
"""
