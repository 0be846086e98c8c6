"""Showing what a model did: explanations as data, as a page and as figures."""
