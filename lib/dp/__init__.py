"""Mechanisms, trade-off functions, confidence bounds and privacy accounting.

Everything here is numpy and scipy. An input outside a function's hypotheses raises `ValueError`.
The guarantees are those of real arithmetic; the values are computed in double precision.
"""

import lazy_loader

# `__init__.pyi` lists the public names. Each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
