name: Nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  long-test:
    strategy:
      fail-fast: false
      matrix:
        task: [e2e upgrade, soak]
    name: ${{ matrix.task }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Give a real node what Ubuntu lacks
        run: |
          sudo apt-get update
          sudo apt-get install --yes debian-archive-keyring mmdebstrap
          sudo modprobe br_netfilter
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" cargo xtask ${{ matrix.task }}

  image:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: docker build --tag windlass . && docker run --rm --read-only windlass --version
      - run: docker build --tag helm-operator --target helm-operator . && docker run --rm --read-only helm-operator --help
