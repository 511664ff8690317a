from . import collect_env
from .collect_env import get_cann_version as get_cann_version
