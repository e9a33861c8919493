name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  dependencies:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo install --locked cargo-deny cargo-machete
      - run: cargo deny --workspace check licenses bans sources
      - run: cargo machete

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install -y faketime
          echo "CHROMIUM_BIN=$(command -v google-chrome)" >>"$GITHUB_ENV"
      - if: runner.os == 'macOS'
        run: |
          brew install libfaketime shellcheck
          echo "CHROMIUM_BIN=/Applications/Google Chrome.app/Contents/MacOS/Google Chrome" >>"$GITHUB_ENV"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/hookwake
          key: ${{ matrix.os }}-${{ hashFiles('**/Cargo.lock', 'scripts/toolchain') }}
      - run: .ci/run

  archive:
    if: github.event_name == 'push'
    needs: [dependencies, test]
    strategy:
      matrix:
        # The oldest Ubuntu, since the program needs the glibc that it was built with.
        os: [ubuntu-22.04, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: scripts/release "$RUNNER_TEMP/archive"
      - uses: actions/upload-artifact@v4
        with:
          name: hookwake-${{ matrix.os }}
          path: ${{ runner.temp }}/archive/*.tar.gz
