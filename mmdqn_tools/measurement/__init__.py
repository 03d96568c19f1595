"""What `evaluate` and `diagnose` share: going through a batch of runs, and the results that they store."""
