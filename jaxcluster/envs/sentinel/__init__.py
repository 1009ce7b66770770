"""SENTINEL's three cluster tasks, rule for rule. See docs/sentinel.md."""
