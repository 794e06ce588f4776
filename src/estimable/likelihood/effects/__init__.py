"""Random effects, integrated out around any exact likelihood."""
