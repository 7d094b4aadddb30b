# Runs the same scripts as a contributor does. The verbs tests run against soft-RoCE in an emulated guest, so the runner
# needs no RDMA hardware, kernel module or KVM. To test a project of your own that way, copy ci/soft-roce, ci/guest and
# scripts/need, and run your tests through ci/soft-roce.
name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    container:
      # The guest is made of Debian 12's packages.
      image: rust:1-bookworm
      # The tests make network namespaces, and use io_uring.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cache/nearwire-soft-roce
          key: soft-roce-${{ hashFiles('ci/guest/*') }}
      - run: git config --global --add safe.directory '*'
      - run: rustup component add clippy rustfmt
      - run: .ci/run
      - if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
        uses: mamba-org/setup-micromamba@v2
      - if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
        run: ci/long
