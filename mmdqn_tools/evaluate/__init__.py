"""Let saved agents play, and keep a study's scores."""
