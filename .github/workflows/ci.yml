name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  gate:
    name: Gate on testcontainers
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      # Without an engine the gate would use local binaries, and leave the containers untried.
      - run: docker info
      - run: ci/test

  oldest-servers:
    name: Gate on PostgreSQL 15 and MongoDB 5.0
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - run: ci/test gate --postgres-version 15 --mongodb-version 5.0
