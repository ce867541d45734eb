"""Simulated Parquet files, and the usual way to fit one."""

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from .. import datasets
from ..jobs import timed

# About Arrow's default, and so what most files have.
ROW_GROUP = 1_000_000


def write(path, rows, columns):
    frames = (
        datasets.frame(*datasets.sparse_linear(min(ROW_GROUP, rows - start), columns, seed=start))
        for start in range(0, rows, ROW_GROUP)
    )
    schema = pa.Schema.from_pandas(datasets.frame(*datasets.sparse_linear(1, columns)), False)
    # Random numbers do not compress, and trying would only slow the writing.
    with parquet.ParquetWriter(path, schema, compression="none", use_dictionary=False) as writer:
        for frame in frames:
            writer.write_table(pa.Table.from_pandas(frame, schema))
    yield {}


def bayesian_ridge(path):
    from sklearn.linear_model import BayesianRidge

    def fit():
        frame = pd.read_parquet(path)
        y, X = frame.pop("y").to_numpy(copy=True), frame.to_numpy(copy=True)
        del frame
        BayesianRidge(copy_X=False).fit(X, y)

    yield {"seconds": timed(fit)[0]}
