import numpy as np
import pandas as pd
import pytest

from priorly.data import streaming
from priorly.data.encode import statistics
from priorly.data.read import delimited, tables


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    rows = 120
    return pd.DataFrame(
        {
            "y": random.normal(size=rows),
            "x": random.uniform(1, 9, rows),
            "z": random.normal(3, 2, rows),
            "w": random.uniform(0.5, 2, rows),
            "a": random.choice(["p", "q", "r"], rows),
            "b": random.choice(["u", "v"], rows),
        }
    )


@pytest.fixture
def small_chunks(monkeypatch):
    """Sizes at which a few hundred rows make many chunks and overflow every sample."""
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(delimited, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(tables, "CHUNK_CELLS", 100)
    monkeypatch.setattr(streaming, "ENCODED_CELLS", 100)
    monkeypatch.setattr(streaming, "SAMPLE_ROWS", 30)
    monkeypatch.setattr(statistics, "STATE_ROWS", 50)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return save
