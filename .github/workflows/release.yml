# Builds everything that a release holds. It starts only by hand, and publishes nothing: see docs/releasing.md.
name: Release

on:
  workflow_dispatch:
    inputs:
      draft:
        description: Attach the files to a draft release. Run this on the version's tag.
        type: boolean
        default: false

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    shell: bash

jobs:
  version:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.read.outputs.version }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - id: read
        name: Check that the crate, the npm package and the tag have one version
        env:
          DRAFT: ${{ inputs.draft }}
        run: |
          version=$(python3 -c 'import tomllib; print(tomllib.load(open("Cargo.toml", "rb"))["workspace"]["package"]["version"])')
          test "$(jq --raw-output .version sdk/typescript/package.json)" = "$version"
          if [[ $DRAFT == true ]]; then test "$GITHUB_REF" = "refs/tags/v$version"; fi
          echo "version=$version" >>"$GITHUB_OUTPUT"

  build:
    needs: version
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64, runner: ubuntu-24.04 }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      VERSION: ${{ needs.version.outputs.version }}
      NAME: taskgate-${{ needs.version.outputs.version }}-${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 22

      # On Linux this builds in a container with glibc 2.28, so that the binary runs on older systems too.
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: ${{ env.RUSTUP_TOOLCHAIN }}
          manylinux: "2_28"
          args: --release --locked --out wheels

      # The binary is compiled once. Every other file gets the wheel's copy.
      - name: Install the wheel, run its example, and pack its binary
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install wheels/*.whl
          "$RUNNER_TEMP/venv/bin/python" examples/python/quickstart.py
          mkdir dist release
          cp "$RUNNER_TEMP/venv/bin/taskgate" LICENSE dist/
          dist/taskgate demo
          cp wheels/*.whl release/
          tar -czf "release/$NAME.tar.gz" -C dist taskgate LICENSE

      - name: Build the npm tarball, and run its example
        run: |
          npm ci --prefix sdk/typescript --ignore-scripts
          tarball=$(node sdk/typescript/scripts/pack.mjs dist/taskgate release)
          cp -r examples/typescript "$RUNNER_TEMP/example"
          cd "$RUNNER_TEMP/example"
          npm install "$tarball"
          npx tsx agent.ts

      - name: Build the image, and run it
        if: runner.os == 'Linux'
        run: |
          docker build --file deploy/image/Dockerfile --build-arg BINARY=prebuilt --tag "taskgate:$VERSION" .
          docker run --rm "taskgate:$VERSION" demo
          docker save "taskgate:$VERSION" | gzip >"release/$NAME.image.tar.gz"

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: release/
          if-no-files-found: error

  draft:
    if: inputs.draft
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Make a draft, which only maintainers can see
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum taskgate-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "" SHA256SUMS taskgate-*
