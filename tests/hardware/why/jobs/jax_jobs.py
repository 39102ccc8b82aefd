"""JAX jobs. See timing.py."""

from functools import partial

import jax
import jax.numpy as jnp
import optax
from timing import FIXED, clock, size

WIDTH, LAYERS, BATCH = size(4096, 16), 12, size(16_384, 8)
optimiser = optax.sgd(1e-4, momentum=0.9)


def loss_of(weights, x):
    hidden = x
    for layer in weights:
        hidden = hidden + jax.nn.gelu(hidden @ layer)
    return jnp.mean(jnp.square(hidden - x), dtype=jnp.float32)


@jax.jit
def update(weights, state, x):
    loss, gradients = jax.value_and_grad(loss_of)(weights, x.astype(jnp.bfloat16))
    changes, state = optimiser.update(gradients, state)
    return optax.apply_updates(weights, changes), state, loss


@jax.jit
def initial():
    values = jax.random.normal(jax.random.key(0), (max(BATCH, WIDTH), WIDTH), jnp.bfloat16)
    weights = [values[:WIDTH] / WIDTH] * LAYERS
    return weights, optimiser.init(weights), values[:BATCH]


def healthy_jax():
    weights, state, x = initial()
    losses = []
    while not clock.is_done():
        for _ in range(size(4, 1)):
            weights, state, loss = update(weights, state, x)
        losses.append(float(loss))


def jax_jit_in_loop():
    def clip(weights, limit):
        return [layer * jnp.minimum(1, limit / jnp.linalg.norm(layer)) for layer in weights]

    weights, state, x = initial()
    compiled = jax.jit(clip)
    while not clock.is_done():
        weights, state, loss = update(weights, state, x)
        limit = 10 + len(clock.times) / 8
        if FIXED:
            weights = compiled(weights, limit)
        else:
            weights = jax.jit(partial(clip, limit=limit))(weights)  # cause
        loss.block_until_ready()


if __name__ == "__main__":
    clock.run(globals(), lambda: jax.block_until_ready(jax.live_arrays()))
