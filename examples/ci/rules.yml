# A GitHub Actions workflow for a repository of rules. Copy it to .github/workflows/, and set the
# repository variable POLICYQL to what pip should install, such as
# git+https://HOST/policyql.git@25643f669e9efed1ec862c439df5ae1392d64ff7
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
      - run: policyql fmt --check rules
      - run: policyql check --strict --format github rules
      - run: policyql test --format junit rules > junit.xml
      - run: policyql compile --target nuclei -o templates rules
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: templates
          path: |
            templates
            junit.xml
