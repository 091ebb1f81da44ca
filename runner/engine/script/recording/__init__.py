"""A script's metrics, from wherever it reports them."""
