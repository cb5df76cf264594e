"""What compiled code stands on: packed memory, the compiler and BLAS. Numba's internals stay in here."""
