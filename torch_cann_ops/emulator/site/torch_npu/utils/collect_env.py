def get_cann_version(module: str = "CANN") -> str:
    """The release that the card plays."""
    return "9.2.0"
