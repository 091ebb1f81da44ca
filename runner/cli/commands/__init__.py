"""One module for each command. It parses its arguments, calls the rest of tfrig, and prints."""
