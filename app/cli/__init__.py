"""The `calibrant` command."""
