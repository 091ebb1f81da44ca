"""Where an image's class comes from: its folder, its name or a table."""
