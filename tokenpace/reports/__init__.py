"""Results in words and tables, written once for the page and the command line."""
