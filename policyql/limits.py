"""Sizes past which a rule is refused. Each is well above real use; docs/language.md lists them."""

MIB = 1024 * 1024

FILE_BYTES = 16 * MIB
NESTING = 64
LOOP_VALUES = 10_000
CONSTANT_BYTES = 16 * MIB
# Counts every use, so that a large constant cannot be multiplied by naming it many times.
RULE_CONSTANT_BYTES = 64 * MIB
# How much more text than its source holds a rule may put into the output.
EXPANSION_BYTES = 4 * MIB
RANDOM_STRING_LENGTH = 4096
SYNTAX_ERRORS = 50
