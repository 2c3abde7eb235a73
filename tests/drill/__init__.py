"""The fault drill: `python -m tests.drill`. Two replicas under load, killed again and again."""
