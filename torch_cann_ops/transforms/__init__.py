"""How the ops behave under autograd, vmap, sharding, export and compilation."""
