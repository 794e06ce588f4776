"""What a model is: the system, the experiment, and the steps that they come down to."""
