"""PEtab problems, formats 1 and 2: an SBML model with tables of experiments and parameters."""
