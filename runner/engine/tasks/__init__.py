"""What a job's process can be asked to do. `jobs/tasks.py` lists them."""
