"""Traffic that other programs saved: reads it, replays it to a rule, and starts a rule from it."""
