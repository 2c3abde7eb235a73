"""A database in each stored format, and what it answered when it was made. Never remake one."""
