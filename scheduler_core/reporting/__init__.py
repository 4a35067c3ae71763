"""What a session found, as data. Conditions, pages, the API and `simulate` all render it."""
