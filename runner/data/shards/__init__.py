"""TFRecord shards and their label files."""
