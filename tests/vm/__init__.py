"""QEMU guests, for the kernels and the privileges that the host cannot offer."""
