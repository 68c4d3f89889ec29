"""Tests of tracectl as users get it. They are slow, and not part of `make test`."""
