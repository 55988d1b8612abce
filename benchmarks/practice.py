"""Twelve JAX programs as textbooks and papers write them, each with arguments at a size where the waste shows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Program(NamedTuple):
    function: Callable[..., Any]
    shapes: tuple[Any, ...]  # of floats; or (limit, shape) for integers below a limit

    def arguments(self) -> list[np.ndarray]:
        random = np.random.default_rng(0)
        return [
            random.integers(0, each[0], each[1], np.int32)
            if each and isinstance(each[-1], tuple)
            else np.asarray(random.normal(size=each) / np.sqrt(each[-1] if each else 1), np.float32)
            for each in self.shapes
        ]


PROGRAMS: dict[str, Program] = {}


def program(*shapes: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        PROGRAMS[function.__name__] = Program(function, shapes)
        return function

    return register


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)


def kernel_attention(q, k, v):
    weights = jnp.einsum("bqhd,bkhd->bhqk", jax.nn.elu(q) + 1, jax.nn.elu(k) + 1)
    weights = weights / weights.sum(-1, keepdims=True)
    return jnp.einsum("bhqk,bkhd->bqhd", weights, v)


@program((2, 512, 128), *[(128, 128)] * 4, (128, 512), (512, 128), (128, 4096))
def next_token(x, wq, wk, wv, wo, up, down, unembed):
    """A transformer block, of which only the last position's logits are used."""
    batch, length, width = x.shape
    q, k, v = ((layer_norm(x) @ w).reshape(batch, length, 4, width // 4) for w in (wq, wk, wv))
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(width // 4)
    scores = jnp.where(jnp.tril(jnp.ones((length, length), bool)), scores, -1e30)
    x = x + jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v).reshape(x.shape) @ wo
    x = x + jax.nn.gelu(layer_norm(x) @ up) @ down
    return jax.nn.log_softmax(layer_norm(x) @ unembed)[:, -1]


@program(*[(1, 2048, 2, 16)] * 3)
def normalised_linear_attention(q, k, v):
    return kernel_attention(q, k, v)


@program(*[(1, 1024, 2, 16)] * 3)
def linear_attention_gradient(q, k, v):
    return jax.grad(lambda *qkv: (kernel_attention(*qkv) ** 2).sum(), (0, 1, 2))(q, k, v)


@program((8, 1024), (1024, 1024), (1024, 16), (16, 1024), (8, 1024))
def lora_gradient(x, w, a, b, y):
    return jax.grad(lambda a, b: ((x @ (w + 2.0 * a @ b) - y) ** 2).mean(), (0, 1))(a, b)


@program((2048, 256), (2048,), (2048,), (256,))
def weighted_ridge_step(x, weights, y, beta):
    hessian = x.T @ jnp.diag(weights) @ x + 0.1 * jnp.eye(x.shape[1])
    return beta - 0.01 * (hessian @ beta - x.T @ jnp.diag(weights) @ y)


@program((2048, 32), (2048,))
def leverages(x, y):
    """Leave-one-out residuals of a regression, from the hat matrix."""
    hat = x @ jnp.linalg.inv(x.T @ x) @ x.T
    return (y - hat @ y) / (1 - jnp.diag(hat))


@program((768,), (768, 768), (8, 768), (8,))
def kalman_update(mean, root, h, z):
    """In Joseph's form."""
    p, r = root + root.T + 4 * jnp.eye(len(mean)), 0.5 * jnp.eye(len(z))
    gain = p @ h.T @ jnp.linalg.inv(h @ p @ h.T + r)
    shrink = jnp.eye(len(mean)) - gain @ h
    return mean + gain @ (z - h @ mean), shrink @ p @ shrink.T + gain @ r @ gain.T


@program((2048, 32), (16, 2048), (16,))
def ensemble_kalman_update(ensemble, h, z):
    anomalies = ensemble - ensemble.mean(1, keepdims=True)
    covariance = anomalies @ anomalies.T / (ensemble.shape[1] - 1)
    gain = covariance @ h.T @ jnp.linalg.inv(h @ covariance @ h.T + jnp.eye(len(z)))
    return ensemble + gain @ (z[:, None] - h @ ensemble)


def squared_exponential(a, b):
    return jnp.exp(-0.5 * ((a[:, None] - b[None]) ** 2).sum(-1))


@program((64, 4), (64,), (2048, 4))
def gaussian_process_prediction(x, y, tests):
    inverse = jnp.linalg.inv(squared_exponential(x, x) + 0.5 * jnp.eye(len(x)))
    cross = squared_exponential(tests, x)
    covariance = squared_exponential(tests, tests) - cross @ inverse @ cross.T
    return cross @ inverse @ y, jnp.diag(covariance)


@program((32, 4), (2048, 4))
def sparse_process_gradient(inducing, x):
    """Of the trace term in the variational bound."""

    def penalty(z):
        cross = squared_exponential(x, z)
        nystrom = cross @ jnp.linalg.inv(squared_exponential(z, z) + jnp.eye(len(z))) @ cross.T
        return jnp.trace(squared_exponential(x, x) - nystrom)

    return jax.value_and_grad(penalty)(inducing)


@program((2, (768, 768)), (768, 64), (64, 16), (16, 8))
def graph_convolution(edges, x, first, second):
    adjacency = edges + jnp.eye(len(edges))
    scale = jnp.diag(adjacency.sum(1) ** -0.5)
    normalised = scale @ adjacency @ scale
    return normalised @ jax.nn.relu(normalised @ x @ first) @ second


@program((2048, 64), (2048, (4096,)), (2048, (4096,)), (64, 32), (2048, (64,)))
def message_passing_gradient(x, senders, receivers, w, targets):
    """With incidence matrices, and a loss on a batch of the nodes."""

    def loss(w):
        messages = jnp.tanh(jax.nn.one_hot(senders, len(x)) @ x @ w)
        return ((jax.nn.one_hot(receivers, len(x)).T @ messages)[targets] ** 2).sum()

    return jax.grad(loss)(w)
