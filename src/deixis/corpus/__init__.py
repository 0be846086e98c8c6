"""Users' files to Examples, and Examples to batches of token ids."""
