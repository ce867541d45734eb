"""A formula as data: `parser` finds its terms, `expressions` their factors, `transforms` run."""
