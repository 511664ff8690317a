"""An emulated Ascend card. Importing this package imports neither torch nor the emulator."""
