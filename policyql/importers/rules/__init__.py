"""From a verdict over a template's requests to a rule with steps and names."""
