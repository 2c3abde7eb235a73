"""What a client can do, one file for each area. Each function is a `Plan`, and does no I/O."""
