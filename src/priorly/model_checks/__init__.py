"""Whether the model suits the data, which the sampler's verdict does not ask."""
