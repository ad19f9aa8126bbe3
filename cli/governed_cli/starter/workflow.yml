# Make `gate` a required check, and protect this file: a pull request runs its own copy of it.
name: Governed
on:
  pull_request:
  pull_request_review:
    types: [submitted, dismissed]
permissions:
  contents: read
env:
  BASE: refs/remotes/origin/${{ github.event.pull_request.base.ref }}
  GOVERNED_SOURCE: ${{ vars.GOVERNED_SOURCE }}
jobs:
  # This job runs the change's code, so it gets no secret. Install what your tools import here.
  current:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - name: Install Governed
        run: |
          python -I -m pip install "${GOVERNED_SOURCE:?Set this repository variable to the git URL of Governed.}"
          python -I -m pip install "governed-runtime[solver]"
      - name: Check that each manifest is what its agent compiles to
        run: governed gate --base "$BASE" --trust trust.yaml --check current

  # This one runs none of it.
  gate:
    needs: current
    if: always()
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - name: Install Governed
        run: |
          python -I -m pip install "${GOVERNED_SOURCE:?Set this repository variable to the git URL of Governed.}"
          python -I -m pip install "governed-runtime[solver]"
      - name: Check that nothing widens without review, and that each claim holds
        env:
          CURRENT: ${{ needs.current.result }}
          GITHUB_TOKEN: ${{ github.token }}
          GOVERNED_CI_KEY: ${{ secrets.GOVERNED_CI_KEY }}
        run: governed gate --base "$BASE" --trust trust.yaml --current "$CURRENT" --github --sign-into "$RUNNER_TEMP/reviews"
      - uses: actions/upload-artifact@v4
        with: {name: reviews, path: "${{ runner.temp }}/reviews", if-no-files-found: ignore, overwrite: true}
