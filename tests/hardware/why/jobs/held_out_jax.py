"""A held-out JAX job. See timing.py."""

import os
import random

import jax
import jax.numpy as jnp
from timing import FIXED, clock, size

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
WIDTH, DEPTH, ROWS = size(4096, 16), 6, size(16_384, 1024)


@jax.jit
def initial():
    rows = jnp.sin(jnp.arange(ROWS * WIDTH) % 10_007).reshape(ROWS, WIDTH).astype(jnp.bfloat16)
    return jnp.stack([rows[:WIDTH] / WIDTH] * DEPTH), rows


@jax.jit
def train_step(layers, rows, count):
    """Only the first `count` rows are real; the rest is padding."""

    def flow(state, layer):
        return state + jnp.tanh(state @ layer), None

    def loss_of(layers):
        moved, _ = jax.lax.scan(flow, rows, layers)
        errors = jnp.square(moved + rows).mean(1, dtype=jnp.float32)
        return errors.mean(where=jnp.arange(ROWS) < count), errors

    gradients, errors = jax.grad(loss_of, has_aux=True)(layers)
    return layers - 1e-3 * gradients, errors


@jax.jit
def masked_summary(errors, count):
    real = jnp.arange(ROWS) < count
    return errors.mean(where=real), errors.max(where=real, initial=0)


def jax_metrics_of_changing_length():
    layers, rows = initial()
    history = []
    while not clock.is_done():
        count = random.randrange(ROWS // 2, ROWS)
        layers, errors = train_step(layers, rows, count)
        if FIXED:
            mean, worst = masked_summary(errors, count)
        else:
            mean, worst = errors[:count].mean(), errors[:count].max()  # cause
        history.append((float(mean), float(worst)))


if __name__ == "__main__":
    clock.run(globals(), lambda: jax.block_until_ready(jax.live_arrays()))
