"""Blind comparison of systems by people."""
