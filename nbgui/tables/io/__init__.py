"""Read tables from files and data frames, and convert their cells to typed columns."""
