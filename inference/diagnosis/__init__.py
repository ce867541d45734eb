"""The verdict on a NumPyro run of a model that is not ours."""
