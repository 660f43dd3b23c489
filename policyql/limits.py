"""Sizes past which a rule is refused. Each is well above real use; docs/language.md lists them."""

MIB = 1024 * 1024

FILE_BYTES = 16 * MIB
NESTING = 64
LOOP_VALUES = 10_000
# How many items of a captured list a `for` walks. The server decides the list, so this bounds the requests.
WALKED_ITEMS = 50
# Blocks within blocks, counting each `run`; also libraries that use libraries.
BLOCK_NESTING = 16
# The syntax and values that definitions may put into one rule.
EXPANDED_NODES = 100_000
# What each use of a definition counts for, besides its text.
NODES_PER_USE = 20
# The libraries and word lists that one file may bring in, directly or not.
LOADED_FILES = 64
FINDINGS = 1_000
CONSTANT_BYTES = 16 * MIB
# Counts every use, so that a large constant cannot be multiplied by naming it many times.
RULE_CONSTANT_BYTES = 64 * MIB
# How much more text than its source holds a rule may put into the output.
EXPANSION_BYTES = 4 * MIB
RANDOM_STRING_LENGTH = 4096
SYNTAX_ERRORS = 50
