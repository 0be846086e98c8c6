"""Kernels in C++ for x86 processors. They are compiled at first use, and everything works without them."""
