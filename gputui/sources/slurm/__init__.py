"""Which of this machine's GPUs Slurm has allocated, and to whom."""
