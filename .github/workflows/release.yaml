name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  binaries:
    strategy:
      matrix:
        # The older Ubuntu, so that the binaries run with older C libraries.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo fetch --locked && cargo xtask dist
      - name: Check that the tag is the version
        run: test -f "target/dist/windlass-${GITHUB_REF_NAME#v}.tgz"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist

  publish:
    needs: binaries
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          pattern: "*"
          path: ${{ runner.temp }}/built
      - name: Push the images and the chart
        run: |
          home="ghcr.io/${GITHUB_REPOSITORY,,}" version="${GITHUB_REF_NAME#v}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker build --tag "$home:$version" .
          docker build --tag "$home/helm-operator:$version" --target helm-operator .
          docker push "$home:$version"
          docker push "$home/helm-operator:$version"
          helm push "$RUNNER_TEMP/built/ubuntu-22.04/windlass-$version.tgz" "oci://$home/charts"
      - name: Draft the release
        run: |
          cd "$RUNNER_TEMP/built"
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft ./*/*.tar.gz* ubuntu-22.04/*.tgz*
