name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install the CPU build of torch, since torch_npu refuses the CUDA one
        run: |
          python -m venv .venv
          pipx run uv pip install --python .venv --torch-backend cpu "$(grep '^torch==' requirements-dev.txt)"
      - run: bash .ci/run
