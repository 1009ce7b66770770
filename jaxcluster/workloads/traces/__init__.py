"""Logs of real clusters: bytes become lines, lines a table of text, the table numbers, and the numbers jobs."""
