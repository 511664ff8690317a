"""A pickle names a function by its module. These have moved since they were released."""

import sys

from . import audits, explaining, rewrite
from .routing import auditing

sys.modules["torch_cann_ops.routing.explaining"] = explaining
sys.modules["torch_cann_ops.transforms.rewrite"] = rewrite
vars(auditing)["audit"] = audits.audit
