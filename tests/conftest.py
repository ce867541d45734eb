import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# Workers share compiled code, in a folder of their own so that the user's cache stays untouched.
CACHE = Path(__file__).parent.parent / ".pytest_cache" / "compiled"
os.environ["PRIORLY_CACHE_DIR"] = str(CACHE / "command-line")
jax.config.update("jax_compilation_cache_dir", str(CACHE / "library"))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


@pytest.fixture
def compilations():
    """A list that gains an entry whenever JAX lowers a function for compiling."""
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
