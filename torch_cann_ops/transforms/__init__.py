"""How the ops behave under autograd, vmap, sharding, export and compilation."""

from . import derivatives, vmap  # noqa: F401 (registers the rules)
