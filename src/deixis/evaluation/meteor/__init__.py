"""METEOR 1.5 (Denkowski and Lavie 2014), equal to the reference implementation."""
