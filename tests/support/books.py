"""Made-up books for tests that go through the service."""

import numpy as np
from scipy.special import expit


def book(rows=2000, seed=0):
    """The scores of a model that is too sure of itself, and about 8% events."""
    random = np.random.default_rng(seed)
    log_odds = random.normal(-2.8, 1.3, rows)
    outcomes = random.random(rows) < expit(0.7 * log_odds - 0.8)
    return {"scores": expit(log_odds), "outcomes": outcomes.astype(int)}
