"""The copy of a book that a team commits, and keeping the two in agreement."""
