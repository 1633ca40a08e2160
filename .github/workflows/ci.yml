name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      # Debian 12, whose archive has the guests' kernels. The host tests load BPF programs.
      image: rust:1.95-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add clippy rustfmt
      # For Python 3.12, which Debian 12 lacks.
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
        env:
          # Other people's recordings and event tables are not in the repository.
          PMU_TEST_WITHOUT_DATA: 1
