"""The calls that ``selftest`` and the tests make, and the references that ``selftest`` expects.

A reference runs on the CPU, and shares no code with the rest of the package.
"""
