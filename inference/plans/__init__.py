"""How each structure of model is solved and sampled."""
