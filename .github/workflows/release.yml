# Builds and tests every platform. For a version's tag it also makes a draft release, which `packaging/publish` publishes.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    name: Build and test ${{ matrix.target }}
    strategy: &every-platform
      fail-fast: false
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-pc-windows-msvc, runner: windows-2025, extension: .exe }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      RUSTUP_TOOLCHAIN: "1.100"
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - run: pip install --requirement packaging/requirements.txt
      - run: cargo test --locked --no-fail-fast
      - run: packaging/build-wheel ${{ matrix.target }} dist
      - name: Play the transcripts against the binary that is released
        run: cargo test --locked --test suite -- transcript::cases transcript::documented_examples
        env:
          COMPACTD: ${{ github.workspace }}/target/${{ matrix.target }}/release/compactd${{ matrix.extension }}
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.target }}
          path: dist
          if-no-files-found: error

  pack:
    name: Make the archives and npm packages
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 26
      - uses: actions/download-artifact@v5
        with:
          pattern: wheel-*
          merge-multiple: true
          path: dist
      - run: packaging/pack.py dist
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist

  check:
    name: Install the packages on ${{ matrix.target }}
    needs: pack
    strategy: *every-platform
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v5
        with:
          node-version: 26
      - uses: actions/download-artifact@v5
        with:
          name: packages
          path: dist
      - run: python packaging/check.py ${{ matrix.target }} dist

  draft:
    name: Make a draft release
    if: github.ref_type == 'tag'
    needs: check
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: packages
          path: dist
      - name: Check that the packages have the tag's version
        run: ls "dist/compactd-${GITHUB_REF_NAME#v}.tgz"
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
