"""What a script executes, where and how often."""
