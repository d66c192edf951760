name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: make ${{ matrix.target }} on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, target: lint }
          - { os: ubuntu-24.04, target: test-all }
          - { os: ubuntu-24.04-arm, target: test }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: matrix.target == 'test-all'
        uses: mamba-org/setup-micromamba@v2
      - if: matrix.target == 'test-all'
        run: |
          sudo apt-get update && sudo apt-get install -y bubblewrap python3-venv libpython3-dev
          # bubblewrap gives one test a read-only file system, and needs a user namespace.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make ${{ matrix.target }}

  wheels:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make wheels
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/

  install:
    name: the wheel on ${{ matrix.os }}
    needs: wheels
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: pip install cloudpickle msgspec
      - run: pip install --no-index --find-links dist --only-binary rp-connect-python rp-connect-python
      - run: rp-connect-python run examples/rot13.yaml < examples/rot13.stdin | diff - examples/rot13.expected
        shell: bash
