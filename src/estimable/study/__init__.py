"""The public verbs, which wire the other folders together."""
