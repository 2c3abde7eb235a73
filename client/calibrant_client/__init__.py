"""The Python client of a Calibrant server."""
