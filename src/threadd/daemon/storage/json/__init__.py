"""The JSON store: LMDB in a hidden folder, and a readable file for each thread."""
