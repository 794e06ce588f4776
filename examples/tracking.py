"""A model written as functions: a vehicle followed by a position sensor with an unknown offset.

The offset cannot be told from the starting position, but the rest can be estimated.
"""

import numpy as np

import estimable
from estimable import Model, Parameter

MOTION = np.array([[1.0, 1.0], [0.0, 1.0]])
KICK = np.array([0.5, 1.0])  # what one step's acceleration adds to position and velocity

model = Model.from_functions(
    title="Tracking with a sensor offset",
    transition=lambda p, x, eta: MOTION @ x + KICK * p["sd_acceleration"] * eta,
    observation=lambda p, x, eps: x[0] + p["offset"] + p["sd_sensor"] * eps,
    initial=lambda p: [p["position0"], p["velocity0"]],
    states=["position", "velocity"],
    noise={"eta": 1},  # both states share one disturbance
    parameters={
        "position0": 10.0,
        "velocity0": 2.0,
        "offset": 1.0,
        "sd_acceleration": Parameter(0.2, lower=0),
        "sd_sensor": Parameter(0.5, lower=0),
    },
)

if __name__ == "__main__":
    print(estimable.check(model, T=60, quick=True))
