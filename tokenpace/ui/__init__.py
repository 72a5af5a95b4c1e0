"""The playground: a file for each tab, and the parts that they share."""
