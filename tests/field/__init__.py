"""Real programs from Debian, each checked against its own account of what it did."""
