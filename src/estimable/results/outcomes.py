"""How one fit of one data set can end. Each text completes "in so many data sets, ..."."""

FOUND = "found"
ON_BOUND = "on a bound"

UNBOUNDED = "the density grows without limit"
NO_FINITE_MAXIMUM = "the density levels off, with no distinct maximum"
UNDEFINED = "the density could not be computed"
NOT_CONVERGED = "the optimiser did not converge"

NO_MODE = "the posterior has no mode near the truth"
UNRESOLVED = "the quadrature did not settle"
NOT_MIXED = "the chains did not reach an R-hat below 1.01"
ADRIFT = "the chains drifted away, so the posterior seems to have no mode"

# The static paper's four checks, in its order.
GRADIENT = "the gradient is above 1e-5"
NOT_DEFINITE = "the Hessian is not positive definite"
RIDGE = "the Hessian's eigenvalue ratio is below 1e-5"
PLATEAU = "a local variance is not finite"
