"""Takes the place of a compiled kernel module, and forwards each call to driver.cpp under qemu."""

import ctypes
import math
import struct
import subprocess
from typing import NamedTuple

import torch

from tests import ROOT
from torch_cann_ops.cpu import native

DRIVER = ROOT / "build" / "aarch64" / "driver"
ITEM_SIZES = {code: dtype.itemsize for dtype, code in native.CODES.items()}


class Output(NamedTuple):
    address: int
    size: int


def encode(value):
    if isinstance(value, int):
        return struct.pack("<q", value)
    if isinstance(value, bytes):
        return encode(len(value)) + value
    if isinstance(value, Output):
        return encode(value.size)
    if all(isinstance(element, int) for element in value):
        return struct.pack(f"<{len(value) + 1}q", len(value), *value)
    address, _, item, shape, strides = value
    last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    data = ctypes.string_at(address, (last + 1) * item) if math.prod(shape) else b""
    return b"".join(map(encode, (data, *value[1:])))


def numel(described):
    return math.prod(described[3])


class Kernels:
    def __init__(self):
        command = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", DRIVER]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def call(self, *values):
        self.process.stdin.write(b"".join(map(encode, values)))
        self.process.stdin.flush()
        for output in (value for value in values if isinstance(value, Output)):
            data = self.process.stdout.read(output.size)
            assert len(data) == output.size, "the emulated kernel crashed"
            ctypes.memmove(output.address, data, output.size)

    def argmin(self, x, dim, out, dtype, threads):
        count = 1 if dim < 0 else numel(x) // x[3][dim]
        self.call(b"argmin", threads, x, Output(out, count * ITEM_SIZES[dtype]), dim, dtype)

    def broadcast_to(self, x, shape, out, threads):
        self.call(b"broadcast_to", threads, x, Output(out, math.prod(shape) * x[2]), shape)

    def split_v(self, x, sizes, dim, outs, threads):
        slab = numel(x) // max(x[3][dim], 1) * x[2]
        outputs = (Output(out, slab * size) for out, size in zip(outs, sizes, strict=True))
        self.call(b"split_v", threads, x, sizes, *outputs, dim)

    def div(self, x, divisor, out, dtype, threads):
        self.call(b"div", threads, x, Output(out, numel(x) * ITEM_SIZES[dtype]), divisor, dtype)

    def grouped_quant_max(self, x, scale, ends, hybrid, y, dtype, amax, threads):
        y, amax = Output(y, numel(x)), Output(amax, len(ends) * x[2])
        self.call(b"grouped_quant_max", threads, x, y, scale, ends, dtype, hybrid, amax)

    def grouped_dequant(self, y, scale, ends, out, dtype, threads):
        out = Output(out, numel(y) * ITEM_SIZES[dtype])
        self.call(b"grouped_dequant", threads, y, out, scale, ends, dtype)

    def dynamic_quant(self, x, target, multiplies, y, dtype, scales, threads):
        y, scales = Output(y, numel(x)), Output(scales, math.prod(x[3][:-1]) * 4)
        self.call(b"dynamic_quant", threads, x, y, repr(target).encode(), multiplies, dtype, scales)

    def dynamic_mx_quant(self, x, scales_up, ties_away, y, dtype, scales, threads):
        y = Output(y, numel(x) // (2 if dtype == native.CODES[torch.uint8] else 1))
        scales = Output(scales, math.prod(x[3][:-1]) * math.ceil(x[3][-1] / 64) * 2)
        self.call(b"dynamic_mx_quant", threads, x, y, scales_up, ties_away, dtype, scales)
