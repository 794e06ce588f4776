"""Each observation given the steps before it, and forecasts: exactly, or else by particles."""
