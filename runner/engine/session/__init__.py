"""Opens the Session: its ConfigProto, its replicas, and its workers."""
