"""Every way of computing a likelihood, behind one protocol."""
