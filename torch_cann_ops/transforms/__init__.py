"""The machinery of autograd, vmap, sharding and export. Each op brings its own rules."""
