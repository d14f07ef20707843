"""Tables: reading, column roles, the mixed model, its evaluation and its file. No Qt."""
