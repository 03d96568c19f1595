"""Check an edited script by training it briefly. properties.py says which runs are compared, and is the place to start."""
