"""The `gpuragged` command: every op, checked and timed beside every installed peer."""
