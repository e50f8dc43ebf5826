"""The price of a barrier option from simulated paths, and its sensitivities from the same draws."""

import jax
import numpy as np

from autoloop import autojit


def price(spot, volatility, seed, paths=20_000, days=50):
    """A call struck at 100, which is void once the price has fallen below 60."""
    rng, dt, total = np.random.default_rng(seed), 1 / 250, 0.0
    for _ in range(paths):
        level = spot
        for _ in range(days):
            level *= np.exp(rng.normal(-0.5 * volatility**2 * dt, volatility * dt**0.5))
            if level < 60:
                break
        total += max(level - 100, 0.0)
    return total / paths


def main():
    fast = autojit(price)
    assert np.isclose(fast(100.0, 0.3, 7, 500), price(100.0, 0.3, 7, 500))  # The very same draws.
    with jax.enable_x64(True):
        delta, vega = jax.grad(fast, (0, 1))(100.0, 0.3, 7)
    print(f"price {fast(100.0, 0.3, 7):.3f}, delta {delta:.3f}, vega {vega:.2f}")
    assert np.isclose(delta, (fast(100.001, 0.3, 7) - fast(99.999, 0.3, 7)) / 0.002, rtol=1e-3)


if __name__ == "__main__":
    main()
