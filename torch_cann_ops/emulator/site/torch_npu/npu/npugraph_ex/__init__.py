from . import inference
