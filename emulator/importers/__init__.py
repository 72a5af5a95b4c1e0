"""Other tools' results as runs. `detect.import_runs` tells the formats apart; each has a file here."""
