"""Fits a predator-prey model by gradient descent, through an adaptive-step solver written in plain NumPy.

How many steps the solver takes depends on the parameters, and no bound is given. Needs Matplotlib and Optax.

    python examples/fit_ode.py [PLOT.png]
"""

import sys

import jax
import numpy as np
import optax
from matplotlib.figure import Figure

from autoloop import autojit

START = np.array([1.0, 0.5])
TRUE_RATES = np.array([1.5, 1.0, 3.0, 1.0])


def slope(y, rates):
    prey, predators = y
    return np.array([prey * (rates[0] - rates[1] * predators), predators * (rates[3] * prey - rates[2])])


def try_step(y, h, rates):
    """A step of Bogacki and Shampine's method, and an estimate of its error."""
    k1 = slope(y, rates)
    k2 = slope(y + h / 2 * k1, rates)
    k3 = slope(y + 3 * h / 4 * k2, rates)
    new = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
    return new, np.abs(h * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * slope(new, rates)) / 72).max()


@autojit
def solve(rates, times, tolerance=1e-6):
    path = np.zeros((len(times), 2))
    y, t, h = START, 0.0, 0.1
    for i, end in enumerate(times):
        while end - t > 1e-12:
            step = min(h, end - t)
            new, error = try_step(y, step, rates)
            if error > tolerance:
                h = step / 2
                continue
            y, t = new, t + step
            if error < tolerance / 10:
                h = min(1.5 * h, 1.0)
        path[i] = y
    return path


def fit(guess, times, observed, steps=600):
    optimiser = optax.adam(0.03)

    def loss(log_rates):
        return ((jax.numpy.log(solve(jax.numpy.exp(log_rates), times)) - np.log(observed)) ** 2).mean()

    @jax.jit
    def update(log_rates, state):
        value, gradient = jax.value_and_grad(loss)(log_rates)
        change, state = optimiser.update(gradient, state)
        return log_rates + change, state, value

    log_rates, losses = np.log(guess), []
    state = optimiser.init(log_rates)
    for _ in range(steps):
        log_rates, state, value = update(log_rates, state)
        losses.append(float(value))
    return np.exp(log_rates), losses


def plot(file, times, observed, guess, rates, losses):
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(2, 1))
    fine = np.linspace(0, times[-1], 300)
    first, last = solve(guess, fine), solve(rates, fine)
    for k, name in enumerate(("prey", "predators")):
        left.plot(times, observed[:, k], "o", color=f"C{k}", markersize=4, label=f"{name}, observed")
        left.plot(fine, first[:, k], ":", color=f"C{k}", label="first guess")
        left.plot(fine, last[:, k], color=f"C{k}", label="fitted")
    left.set(xlabel="time", ylabel="population", ylim=(0, 1.35 * observed.max()))
    left.legend(ncols=2, loc="upper left", frameon=False, fontsize="small")
    right.semilogy(losses, color="0.3")
    right.set(xlabel="gradient step", ylabel="mean squared error of the logarithm")
    figure.savefig(file, dpi=110)


def main(file="fit_ode.png"):
    times = np.linspace(0.2, 8, 40)
    observed = solve(TRUE_RATES, times) * np.random.default_rng(0).lognormal(0, 0.05, (len(times), 2))
    guess = np.array([1.2, 1.3, 2.5, 1.4])
    with jax.enable_x64(True):  # Under a transformation, JAX's setting decides the precision.
        rates, losses = fit(guess, times, observed)
    print(f"True rates:   {TRUE_RATES}\nFitted rates: {rates.round(2)}")
    plot(file, times, observed, guess, rates, losses)
    print(f"Wrote {file}")
    assert np.allclose(rates, TRUE_RATES, rtol=0.1)


if __name__ == "__main__":
    main(*sys.argv[1:])
