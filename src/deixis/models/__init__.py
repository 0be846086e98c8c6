"""Backbones, their assembly into the one model class, and model folders."""
