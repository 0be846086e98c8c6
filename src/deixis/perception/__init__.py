"""Pictures to feature vectors and feature stores."""
