"""NumPyro's NUTS and BlackJAX's elliptical slice, with a thread for each chain."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.infer import NUTS

from ..plan import CHAINS, Draws
from ..workloads import LINEAR
from . import jax_models

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_compilation_cache_dir", os.path.join(os.environ["XDG_CACHE_HOME"], "jax"))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

# An elliptical step is cheap and moves little, so several make one draw.
THIN = 5


def _sampler(start, step, plan):
    """`step(state)` gives the next state, and its values, evaluations and divergences.

    This is the loop of `MCMC.run`, in a form that compiles without sampling and can be stopped.
    """
    # Draws between two looks at the clock: many where they are cheap, so that looking is free.
    length = 50 if plan.warmup >= 200 else 5

    def block(state):
        return jax.lax.scan(lambda state, _: step(state), state, length=length)

    key = jax.random.key(0)
    start = jax.jit(start).lower(key).compile()
    block = jax.jit(block).lower(start(key)).compile()

    def sample(seed):
        began, done = time.perf_counter(), np.zeros(CHAINS, int)

        def chain(index):
            state, parts = start(jax.random.key(CHAINS * seed + index)), []
            while done[index] < plan.warmup + plan.draws:
                state, part = block(state)
                parts.append(jax.device_get(part))
                done[index] += length
                if plan.is_over(time.perf_counter() - began, done.min() - plan.warmup):
                    break
            return jax.tree.map(lambda *each: np.concatenate(each), *parts)

        with ThreadPoolExecutor(CHAINS) as pool:
            chains = list(pool.map(chain, range(CHAINS)))
        kept = slice(plan.warmup, done.min())
        values, steps, diverged = jax.tree.map(lambda *c: np.stack([x[kept] for x in c]), *chains)
        warmup, total = (
            sum(int(each[1][:end].sum()) for each in chains) for end in (plan.warmup, None)
        )
        return Draws(values, diverged.sum(), (warmup, int(steps.sum()), total))

    return {"default": sample}


def nuts(problem, plan):
    model = jax_models.linear if problem.model in LINEAR else jax_models.gp
    kernel = NUTS(lambda: model(problem), target_accept_prob=problem.target_accept)

    def step(state):
        state = kernel.sample(state, (), {})
        values = kernel.postprocess_fn((), {})(state.z)
        return state, ({n: values[n] for n in problem.parameters}, state.num_steps, state.diverging)

    return _sampler(lambda key: kernel.init(key, plan.warmup), step, plan)


def elliptical(problem, plan):
    import blackjax

    priors = jax_models.gp_normals(problem)
    origin, unravel = ravel_pytree({name: 0.0 * prior[0] for name, prior in priors.items()})

    def values(position):
        free = {n: priors[n][0] + priors[n][1] * z for n, z in unravel(position).items()}
        return {n: jnp.exp(z) if jax_models.is_logged(n) else z for n, z in free.items()}

    def log_likelihood(position):
        total = jax_models.gp_observations(problem, values(position)).log_prob(problem.y).sum()
        # BlackJAX would accept a NaN.
        return jnp.where(jnp.isnan(total), -jnp.inf, total)

    kernel = blackjax.elliptical_slice(log_likelihood, mean=origin, cov=origin + 1)

    def step(carry):
        keys = jax.random.split(carry[0], THIN + 1)
        state, info = jax.lax.scan(lambda state, key: kernel.step(key, state), carry[1], keys[1:])
        return (keys[0], state), (values(state.position), info.subiter.sum(), False)

    return _sampler(lambda key: (key, kernel.init(origin)), step, plan)
