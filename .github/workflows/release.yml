# A tag such as ace-langchain-v0.2.0 publishes that package alone, by PyPI's trusted publishing.
name: Release

on:
  push:
    tags: ["ace-*-v*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yml

  models:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - name: Refuse examples that name a retired model
        run: uv run --locked python .ci/check_models.py

  publish:
    needs: [check, models]
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - name: Build the tagged package
        run: |
          package="${GITHUB_REF_NAME%-v*}"
          test "$(uv version --package "$package" --short)" = "${GITHUB_REF_NAME##*-v}"
          uv build --package "$package" --no-sources
      - run: uv publish
