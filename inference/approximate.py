def needs_approximation(model, rows):
    return False


def sample_approximate_gp(*a): ...
