"""Write a report's folder: the tables, the page and summary.json."""
