"""The search behind `combinations`: terms, relations among them, and their wording as formulas."""
