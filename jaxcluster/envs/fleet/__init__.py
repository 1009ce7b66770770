"""`Fleet-v0`: rounds on a cluster of mixed GPU types. docs/fleet.md has the rules."""
