"""The one path from Examples to translations."""
