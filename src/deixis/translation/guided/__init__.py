"""Context for a translator that was never trained to read it."""
