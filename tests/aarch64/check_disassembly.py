"""The hot loops of the aarch64 build are NEON. pytest runs this file only when it is named."""

import functools
import re
import subprocess

import pytest

from .emulated import DRIVER

# Each kind of function, and the vector instructions that one of its loops must have.
HOT_LOOPS = {
    "argmin, long rows": (r"::long_rows<", [r"(smin|cmgt)\s+v\d+\.(16b|8h|4s|2d)"]),
    "argmin, short rows": (
        r"Batch<.*>::rows\(",
        [r"cmgt\s+v\d+\.(16b|8h|4s|2d)", r"b(it|if|sl)\s"],
    ),
    "argmin, columns": (
        r"Batch<.*>::columns\(",
        [r"cmgt\s+v\d+\.(16b|8h|4s|2d)", r"b(it|if|sl)\s"],
    ),
    "div": (r"Division<.*>::by_(elements|rows)\(", [r"fdiv\s+v\d+\.(4s|2d)"]),
    "grouped_quant_max": (r"::quantize<", [r"fmul\s+v\d+\.4s", r"smax\s+v", r"sqxtn2\s+v\d+\.16b"]),
    "grouped_dequant": (r"::divide_codes<", [r"fdiv\s+v\d+\.4s"]),
    "grouped_dequant, by table": (r"::look_up_codes<", [r"tbl\s+v", r"tbx\s+v"]),
    "dynamic_quant": (r"::encode_row<", [r"f(div|mul)\s+v\d+\.4s", r"sqxtn2\s+v\d+\.16b"]),
    "dynamic_quant, amax": (r"::row_amax<", [r"smax\s+v"]),
    "dynamic_mx_quant": (r"::quantize_pairs<", [r"fmul\s+v\d+\.4s", r"sqxtn2\s+v"]),
    "dynamic_mx_quant, amax": (r"::quantize_pairs<", [r"smax\s+v"]),
    "copies": (r"::copy_(wide|long)_rows\(", [r"ld[rp]\s+q\d+", r"st[rp]\s+q\d+"]),
    "splats": (r"::splat_rows<\d, 16>", [r"st[rp]\s+q\d+"]),
    "transposition to three columns": (r"::interleave_columns<\d, 3>", [r"(st3|tbl|zip1)\s"]),
    "transposition": (r"::transpose_tiles<", [r"zip1\s+v", r"zip2\s+v"]),
}


@functools.cache
def loops_of_functions():
    """For each function, the text of everything between a backward branch and its target."""
    command = ["aarch64-linux-gnu-objdump", "--disassemble", "--demangle", "--no-show-raw-insn"]
    listing = subprocess.run([*command, DRIVER], capture_output=True, text=True, check=True).stdout
    functions = {}
    for name, body in re.findall(r"^\w+ <(.*)>:\n((?:.+\n)+)", listing, re.MULTILINE):
        code = {int(at, 16): text for at, text in re.findall(r"(\w+):\t([^<\n]*)", body)}
        jumps = {
            at: re.match(r"(?:b|b\.\w+|[ct]bn?z)\s.*?(\w+) $", text) for at, text in code.items()
        }
        spans = [range(int(jump[1], 16), at, 4) for at, jump in jumps.items() if jump]
        functions[name] = [
            "\n".join(code[at] for at in span) for span in spans if span.start in code
        ]
    return functions


@pytest.mark.parametrize("kind", HOT_LOOPS)
def test_hot_loop_is_neon(kind):
    pattern, instructions = HOT_LOOPS[kind]
    names = [n for n in loops_of_functions() if re.search(pattern, n) and "{lambda" not in n]
    assert names
    for name in names:
        loops = loops_of_functions()[name]
        assert any(all(re.search(wanted, loop) for wanted in instructions) for loop in loops), name
