"""Many runs from one file. docs/sweeps.md describes the file and the folder."""
