"""The logs of the short runs in docs/results.md, and the analyses that make its tables."""
