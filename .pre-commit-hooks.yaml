- id: policyql-fmt
  name: policyql fmt
  description: Lay out PolicyQL rules.
  entry: policyql fmt
  language: python
  files: \.pql$
- id: policyql-check
  name: policyql check
  description: Report errors and lints in PolicyQL rules.
  entry: policyql check --strict
  language: python
  files: \.pql$
  require_serial: true
- id: policyql-test
  name: policyql test
  description: Run the tests and decoys of PolicyQL rules.
  entry: policyql test
  language: python
  files: \.pql$
  require_serial: true
