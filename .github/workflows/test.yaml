name: test
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        target: [test, test-kind]
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - name: Allow user namespaces, and make room for SGLang
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: make ${{ matrix.target }}
