name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  run:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - if: vars.SHARED_REPOSITORY == ''
        run: |
          echo "::error::Set the variable SHARED_REPOSITORY, as CONTRIBUTING.md says"
          exit 1
      - uses: actions/checkout@v5
        with:
          path: windlass
          persist-credentials: false
      # The public charts and indexes that the tests read from ../shared.
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.SHARED_REPOSITORY }}
          path: shared
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - name: Give a real node what Ubuntu lacks
        run: |
          sudo apt-get update
          sudo apt-get install --yes debian-archive-keyring mmdebstrap
          sudo modprobe br_netfilter
      # The tests on a real node need root.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run
        working-directory: windlass
