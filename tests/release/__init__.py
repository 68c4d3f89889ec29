"""What worked with the released programs, and what they stored, works with these."""
