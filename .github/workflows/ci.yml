name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: debian:12
      # Crash tests need an init that reaps the processes they orphan.
      options: --init
    strategy:
      fail-fast: false
      matrix:
        step: [lint, "15", "16", "17", "18", assert, sanitize, preload-first, preload-last, bench, package]
    steps:
      - run: apt-get update && apt-get install -y bzip2 ca-certificates git
      - uses: actions/checkout@v4
        with:
          # The upgrade tests build an earlier release from the history.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$PWD"
      - run: .ci/run ${{ matrix.step }}
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs-${{ matrix.step }}
          path: |
            log/
            regression.diffs
            output_iso/regression.diffs
