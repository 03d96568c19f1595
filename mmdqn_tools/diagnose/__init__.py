"""Measure, from saved weights, how well Q predicts the return and what the target network does."""
