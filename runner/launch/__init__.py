"""From a command line to running jobs: Hydra's launcher, a sweep's life, and Slurm."""
