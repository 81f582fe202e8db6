"""Users' columns, dates and files, checked and turned into numbers."""
