"""What a query means and where it matches a text, for the index and for those who show hits."""
