# Every target sets up .venv by itself. It needs Python 3.10 or later and a C++17 compiler.
PYTHON ?= python3
BIN := .venv/bin
# Workers that share cores must not spin while they wait.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadgroup
EMULATED := OMP_WAIT_POLICY=passive $(BIN)/python -m torch_cann_ops run --soc 910B --devices 2 -- \
	$(BIN)/python -m pytest -n 2 --dist loadgroup tests/emulator
QUICK := not exhaustive and not stress
ON_CPU := not npu and not standin
CXX_SOURCES = $(shell find csrc torch_cann_ops tests benchmarks -name '*.cpp' -o -name '*.h')

.PHONY: demo test test-exhaustive test-aarch64 test-sanitized test-wheel stress
.PHONY: lint bench sweep build standin clean

demo: build
	$(BIN)/python -m torch_cann_ops run --soc 910B -- $(BIN)/python examples/route_tokens.py

test: build standin
	$(PYTEST) -m "$(QUICK) and $(ON_CPU)"
	$(EMULATED) -m "$(QUICK)"
	$(BIN)/python -m tests.npu

test-exhaustive: build standin
	$(BIN)/python examples/moe_step.py
	$(PYTEST) -m "exhaustive and not stress and $(ON_CPU)"
	$(EMULATED) -m "exhaustive and not stress"
	$(BIN)/python -m tests.npu -m "(npu or standin) and (exhaustive or fuzz) and not stress"

# Needs Debian's g++-aarch64-linux-gnu and qemu-user.
test-aarch64: build
	$(MAKE) -j2 -C tests/aarch64
	EMULATE_AARCH64=1 $(PYTEST) -k neon tests/cpu tests/aarch64/check_disassembly.py

test-sanitized: build standin
	.ci/sanitize

test-wheel: build
	.ci/install

FUZZ_CASES ?= 1000000
stress: build standin
	FUZZ_CASES=$(FUZZ_CASES) $(PYTEST) tests/test_fuzz.py -m "not npu"
	$(BIN)/python -m pytest -m "stress and $(ON_CPU)"
	$(EMULATED) -m stress
	FUZZ_CASES=$$(($(FUZZ_CASES) / 100)) $(BIN)/python -m tests.npu \
		-m "(npu or standin) and (stress or fuzz)"

lint: .venv/requirements
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)

bench: build
	$(BIN)/python -m benchmarks.headline
	$(BIN)/python -m benchmarks.quantizers
	$(BIN)/python -m benchmarks.twins

sweep: build
	$(BIN)/python -m benchmarks.sweep
	$(BIN)/python -m benchmarks.growth

# An editable install has no bytecode, and under PYTHONDONTWRITEBYTECODE would never get any.
build: .venv/built
	$(BIN)/python -m compileall -q torch_cann_ops

# On Linux pip would pick a CUDA build of torch, which torch_npu refuses.
CPU_TORCH = $(shell grep '^torch==' requirements-dev.txt)+cpu

.venv/requirements: requirements-dev.txt
	$(PYTHON) -m venv .venv
ifeq ($(shell uname),Linux)
	$(BIN)/pip install --quiet $(CPU_TORCH) 2>/dev/null || \
		$(BIN)/pip install --quiet $(CPU_TORCH) --index-url https://download.pytorch.org/whl/cpu
endif
	$(BIN)/pip install --quiet --requirement $<
	touch $@

.venv/built: .venv/requirements setup.py pyproject.toml $(wildcard csrc/*/*)
	$(BIN)/pip install --quiet --no-build-isolation --no-deps --editable .
	touch $@

# torch_npu without CANN breaks `import torch`, so it stays out of site-packages. It is Linux-only.
ifeq ($(shell uname),Linux)
standin: .venv/torch_npu
	$(MAKE) -C tests/standin PYTHON=$(BIN)/python
endif

.venv/torch_npu: | .venv/requirements
	$(BIN)/pip install --quiet --no-deps --target $@ torch_npu==2.13.0

clean:
	rm -rf .venv build dist *.egg-info torch_cann_ops/*/*.so
