"""Importing `transfer_to_npu` changes torch, so this package does not import it."""
