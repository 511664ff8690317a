"""The only place where arguments are checked and where shapes and dtypes are inferred.

Each op's ``check`` refuses a bad call or describes the result, and every back end calls it first.
An opaque op's ``rule`` is its Meta kernel: ``check``, then allocation. Sizes may be symbolic.
"""
