"""Other programs' shapes for conversations: single messages, and whole files."""
