"""Hidden states that take whole values, summed out exactly."""
