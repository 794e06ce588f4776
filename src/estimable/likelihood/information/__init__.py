"""The Fisher information: by an exact route where there is one, else from design data."""
