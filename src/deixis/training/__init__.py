"""Recipes, the training loop, optimisers and checkpoints."""
