"""Run a sweep's runs as Slurm job arrays."""
