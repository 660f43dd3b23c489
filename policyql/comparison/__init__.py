"""Finds out whether two versions of a rule give the same findings and requests. No socket is opened.

Say `match status == 200 and body contains "Acme"` is edited to look for "Acme 2". Servers are built from both
versions, and both run on each:

    built from   server          old      new
    old          200 "Acme"      fires    silent    a difference
    new          200 "Acme 2"    fires    fires

The first difference is cut down and written as a `test` block, which is then tried on both versions.

`versions` reads files, and `pairs` makes two versions comparable, with `draws`. `servers` lists what to try,
with `words`, `variations` and `rewording`, which rests on `readings`, `patterns` and `automata`.
`differences` compares two runs, with `findings` and `requests`;
`announcing` adds what an import's `notes` explain. `tally` comes to one of the `results`, and `examples`
writes its test, after `shrinking`. `evaluating` drives all this on the evaluator, and
`policyql.engines.side_by_side` on a real scanner.
"""
