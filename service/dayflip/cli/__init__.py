"""The `dayflip` command."""
