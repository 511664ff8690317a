"""A file for each op: its typed function, its rules and its record. Importing one registers it.

Every result is a new contiguous tensor. Inputs may have any strides.
"""
