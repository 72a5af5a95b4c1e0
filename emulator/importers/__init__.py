"""Other tools' results as runs. Each format has a module here, and a line in `detect`."""
