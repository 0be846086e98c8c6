"""Importing pretrained translators into our own Transformer."""
