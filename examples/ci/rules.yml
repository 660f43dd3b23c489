# A GitHub Actions workflow for a repository as docs/adopting.md leaves it: rules in src, and what is still
# YAML in templates. Leave out a folder that you do not have. Copy this to .github/workflows/, and set the
# repository variable POLICYQL to what pip should install, such as
# git+https://HOST/policyql.git@1166e1c636c95b2f9faaeecaf66f7de4463c711a
name: rules
on: [push, pull_request]

permissions:
  contents: read

jobs:
  rules:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "$POLICYQL"
        env:
          POLICYQL: ${{ vars.POLICYQL }}
      - run: policyql fmt --check src
      - run: policyql check src templates --strict --baseline baseline.json --format github
      - run: policyql test src templates --require-tests --baseline baseline.json --format junit > junit.xml
      - run: policyql compile src --target nuclei -o dist --keep-folders --prune
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: templates
          path: |
            dist
            junit.xml
