"""Each module holds the commands for one subject."""
