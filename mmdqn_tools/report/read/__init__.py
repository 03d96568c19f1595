"""Read run folders and tables of scores. Every run, whatever its source, becomes a `Result`."""
