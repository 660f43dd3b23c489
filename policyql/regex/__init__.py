"""The one reader of RE2 patterns.

`tokens` splits a pattern, which is enough to edit it. `parser` builds a `tree` from the tokens, and
`extraction` answers questions about that tree. `classes` lists the characters that a leaf matches, as one
of `charsets`. Running a pattern is the job of `functions.patterns`.
"""
