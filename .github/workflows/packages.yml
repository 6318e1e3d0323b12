# Builds what a release would publish, installs each package, and runs its example. It publishes nothing.
name: Packages

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  packages:
    strategy:
      fail-fast: false
      matrix:
        # The oldest image sets the oldest C library that the Linux packages run on.
        system: [ubuntu-22.04, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - uses: actions/setup-node@v4
        with: { node-version: 20 }
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes libffi-dev
      - run: pip install --requirement .ci/packaging.txt --constraint .ci/requirements.txt boto3 pytest
      - run: python scripts/package.py
      - run: TERSEC_TEST_PACKAGES=target/packages python -m pytest python/tests/test_packages.py
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ matrix.system }}
          path: target/packages
