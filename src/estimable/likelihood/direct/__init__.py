"""Models with no hidden random variable."""
