# Copy this to .github/workflows/ and gate.sh to ci/, and put in the paths of your own files.
name: Model regression
on: [push, pull_request]
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          lfs: true
          submodules: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - name: Install inspect, which is a submodule here
        run: pip install ./tools/inspect
      - name: Hold the model to the last release
        run: ci/gate.sh models/rope.model data/val.json models/last-release.json
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: results
          path: results/
