"""C99 that needs no runtime: policy.c and policy.h, with an example, a self-test and a binding for Python."""
