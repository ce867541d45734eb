import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from priorly.models.compiled_code import CODE_BUDGET

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# Workers, runs and the processes that tests start share compiled code, in a folder of their own so
# that the user's cache stays untouched. `compilations` counts a step that this cache cannot skip.
CACHE = Path(__file__).parent.parent / ".pytest_cache" / "compiled"
os.environ["PRIORLY_CACHE_DIR"] = str(CACHE / "command-line")
for name, value in {
    "jax_compilation_cache_dir": str(CACHE / "library"),
    "jax_persistent_cache_min_compile_time_secs": 0.02,
}.items():
    jax.config.update(name, value)
    os.environ[name.upper()] = str(value)


def pytest_collection_modifyitems(config, items):
    """Studies run only when asked for by name, and not with the other slow tests."""
    if "study" not in config.option.markexpr:
        items[:] = [item for item in items if not item.get_closest_marker("study")]


@pytest.fixture
def compilations(monkeypatch):
    """A list that gains an entry whenever JAX lowers a function for compiling."""
    CODE_BUDGET.enforce()
    monkeypatch.setattr(CODE_BUDGET, "enforce", lambda: None)
    seen = []

    def listen(event, duration, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    jax.jit(lambda x: x + 1)(0)
    assert seen, "JAX no longer reports this event"
    seen.clear()
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)
