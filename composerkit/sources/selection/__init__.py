"""Which files of a source ship, and which are left out."""
