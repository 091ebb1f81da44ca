"""`train.batch_size=auto`: the largest batch that fits, found in throwaway processes."""
