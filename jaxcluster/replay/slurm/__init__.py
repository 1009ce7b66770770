"""The policy `slurm`: jobs on nodes, QOS priorities and limits, and backfill. It runs on the host."""
