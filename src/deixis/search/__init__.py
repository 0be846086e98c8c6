"""Beam search, sampling and ensembles over any Stepper."""
