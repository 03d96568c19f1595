"""Decide which runs count, where each ends, and what it scores."""
