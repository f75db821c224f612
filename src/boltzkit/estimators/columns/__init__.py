"""Between a user's tables and the numbers that models read."""
