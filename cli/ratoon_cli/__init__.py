"""The `ratoon` command. A tier is imported only inside the command that needs it, so that --help is quick."""
