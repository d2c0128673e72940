name: Newest Claude Code

# Claude Code is released almost daily, and `rescue` relies on what it does not publish.
on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:
    inputs:
      runtime:
        description: An npm tag or a version of Claude Code
        default: latest

permissions:
  contents: read

jobs:
  drill:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: make drill RUNTIME="$RUNTIME"
        env:
          RUNTIME: ${{ inputs.runtime || 'latest' }}
