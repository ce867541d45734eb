"""A formula as data.

`parser` reads the whole, `block_terms` its groups, smooths and offsets, and `algebra` its other
terms. `expressions` are their factors, which call `transforms` and `smooths`.
"""
