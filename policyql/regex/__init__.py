"""What an RE2 pattern says: one parser, and the questions that the other stages ask of a pattern."""
