"""What ``run`` found, from the processes that see the calls to the summary and the files.

Does not import torch.
"""
