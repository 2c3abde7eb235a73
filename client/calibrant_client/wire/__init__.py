"""How calls travel: their bodies, their retries, and blocking or async delivery."""
