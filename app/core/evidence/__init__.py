"""Evidence on whether probabilities are calibrated, where they are not, and whether a change helped.

Throughout this package a `Sample`'s scores are the probabilities under judgement.
"""
