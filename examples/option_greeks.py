"""Prices an American put on a binomial tree whose slices shrink at each step, and differentiates the price."""

import jax
import numpy as np

from autoloop import autojit


@autojit
def american_put(spot, volatility, strike=100.0, rate=0.05, years=1.0, steps=400):
    dt = years / steps
    up = np.exp(volatility * np.sqrt(dt))
    p = (np.exp(rate * dt) - 1 / up) / (up - 1 / up)
    prices = spot * up ** np.arange(-steps, steps + 1, 2)
    values = np.maximum(strike - prices, 0)
    for n in range(steps, 0, -1):
        prices[:n] *= up
        held = np.exp(-rate * dt) * (p * values[1 : n + 1] + (1 - p) * values[:n])
        values[:n] = np.maximum(held, strike - prices[:n])
    return values[0]


def main():
    spots, volatility, h = np.array([85.0, 95.0, 105.0, 115.0]), 0.25, 1e-6
    with jax.enable_x64(True):
        greeks = jax.vmap(jax.value_and_grad(american_put, argnums=(0, 1)), in_axes=(0, None))
        prices, (deltas, vegas) = jax.device_get(greeks(spots, volatility))

    plain = american_put.__wrapped__
    print("  spot   price   delta    vega   vega by differences")
    for spot, price, delta, vega in zip(spots, prices, deltas, vegas):
        estimate = (plain(spot, volatility + h) - plain(spot, volatility - h)) / (2 * h)
        print(f"{spot:6.1f} {price:7.3f} {delta:7.3f} {vega:7.3f} {estimate:9.3f}")
        assert np.isclose(price, plain(spot, volatility)) and np.isclose(vega, estimate, rtol=1e-3)


if __name__ == "__main__":
    main()
