"""Calls of ten JAX libraries. Each function gives what to compile, and its arguments.

They were written without a look at what Congrue makes of them.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

type Call = tuple[Callable[..., Any], tuple[Any, ...]]

REQUIREMENTS = "distrax dm-haiku dm-pix evosax flowjax gymnax interpax jaxwt quadax rlax"


def normal(*shape: int, scale: float = 1.0) -> Any:
    return jnp.asarray(scale * np.random.default_rng(shape).standard_normal(shape), "f4")


def distrax_mixture_gradient() -> Call:
    import distrax

    def likelihood(parameters: Any, x: Any) -> Any:
        logits, means, factors = parameters
        covariances = factors @ factors.mT + jnp.eye(x.shape[1])
        components = distrax.MultivariateNormalFullCovariance(means, covariances)
        return distrax.MixtureSameFamily(distrax.Categorical(logits), components).log_prob(x).mean()

    return jax.value_and_grad(likelihood), ((normal(8), normal(8, 16), normal(8, 16, 4)), normal(2000, 16))


def haiku_lstm_gradient() -> Call:
    import haiku as hk

    @hk.without_apply_rng
    @hk.transform
    def loss(x: Any) -> Any:
        core = hk.LSTM(128)
        outputs, _ = hk.dynamic_unroll(core, x, core.initial_state(x.shape[1]))
        return ((hk.Linear(x.shape[2])(outputs[:-1]) - x[1:]) ** 2).mean()

    x = normal(100, 8, 64)
    return jax.value_and_grad(loss.apply), (loss.init(jax.random.key(0), x), x)


def pix_similarity() -> Call:
    import dm_pix

    def score(a: Any, b: Any) -> Any:
        return dm_pix.ssim(dm_pix.adjust_saturation(a, 1.2), dm_pix.gaussian_blur(b, 1.5, 7))

    return score, (jax.nn.sigmoid(normal(4, 128, 128, 3)), jax.nn.sigmoid(normal(4, 128, 128, 3)[::-1]))


def evosax_cma_generation() -> Call:
    from evosax.algorithms import CMA_ES

    strategy = CMA_ES(population_size=256, solution=jnp.zeros(200))
    settings = strategy.default_params

    def generation(key: Any, state: Any) -> Any:
        population, state = strategy.ask(key, state, settings)
        state, _ = strategy.tell(key, population, (population**2).sum(1), state, settings)
        return state.mean, state.C

    return generation, (jax.random.PRNGKey(1), strategy.init(jax.random.PRNGKey(0), normal(200), settings))


def flowjax_sampling() -> Call:
    import equinox as eqx
    from flowjax.distributions import Normal
    from flowjax.flows import masked_autoregressive_flow

    flow = masked_autoregressive_flow(jax.random.key(0), base_dist=Normal(jnp.zeros(10)))
    arrays, rest = eqx.partition(flow, eqx.is_array)
    return lambda arrays, key: eqx.combine(arrays, rest).sample(key, (1000,)), (arrays, jax.random.key(1))


def interpax_spline() -> Call:
    import interpax

    def resampled(points: Any, knots: Any, values: Any) -> Any:
        return interpax.interp1d(points, knots, values, method="cubic2")

    return resampled, (jax.nn.sigmoid(normal(20000)), jnp.linspace(0, 1, 500), normal(500, 8))


def gymnax_rollouts() -> Call:
    import gymnax

    environment, settings = gymnax.make("Acrobot-v1")

    def episode(weights: Any, key: Any) -> Any:
        def step(carried: Any, key: Any) -> Any:
            action = jnp.argmax(jnp.tanh(carried[0] @ weights[0]) @ weights[1])
            seen, state, reward, *_ = environment.step(key, carried[1], action, settings)
            return (seen, state), reward + seen[0]

        return jax.lax.scan(step, environment.reset(key, settings), jax.random.split(key, 20))[1].sum()

    return jax.vmap(episode, (None, 0)), ((normal(6, 64), normal(64, 3)), jax.random.split(jax.random.key(0), 512))


def jaxwt_denoising() -> Call:
    import jaxwt

    def denoised(images: Any) -> Any:
        coarse, *details = jaxwt.wavedec2(images, "db3", level=3)
        return jaxwt.waverec2([coarse, *jax.tree.map(lambda x: x - jnp.clip(x, -0.5, 0.5), details)], "db3")

    return denoised, (normal(4, 128, 128),)


def quadax_transform() -> Call:
    import quadax

    def laplace(rate: Any, weights: Any) -> Any:
        def integrand(t: Any) -> Any:
            return jnp.exp(-rate * t) * (jnp.cos(t * jnp.arange(len(weights))) @ weights)

        return quadax.quadgk(integrand, jnp.array([0.0, 5.0]))[0]

    return jax.vmap(laplace, (0, None)), (jnp.linspace(0.1, 3, 200), normal(16))


def rlax_vtrace_gradient() -> Call:
    import rlax

    def loss(weights: Any, states: Any, rewards: Any) -> Any:
        values = (jnp.tanh(states @ weights[0]) @ weights[1])[..., 0]
        discounts, ratios = jnp.full_like(rewards, 0.99), jnp.exp(rewards / 10)
        return (jax.vmap(rlax.vtrace)(values[:, :-1], values[:, 1:], rewards, discounts, ratios) ** 2).mean()

    weights = normal(32, 128, scale=0.2), normal(128, 1, scale=0.1)
    return jax.value_and_grad(loss), (weights, normal(64, 201, 32), normal(64, 200))


CALLS = [
    distrax_mixture_gradient,
    haiku_lstm_gradient,
    pix_similarity,
    evosax_cma_generation,
    flowjax_sampling,
    interpax_spline,
    gymnax_rollouts,
    jaxwt_denoising,
    quadax_transform,
    rlax_vtrace_gradient,
]
