"""A damped, driven pendulum, integrated one scalar step at a time: the kind of loop that NumPy cannot speed up."""

import numpy as np

from autoloop import autojit, explain, verify


@autojit
def swing(angle, steps, dt=1e-3):
    angles = np.empty(steps)
    velocity = 0.0
    for i in range(steps):
        velocity += dt * (0.9 * np.cos(0.7 * i * dt) - 0.5 * velocity - np.sin(angle))
        angle += dt * velocity
        if abs(angle) > np.pi:  # Over the top.
            angle -= 2 * np.pi * np.sign(angle)
        angles[i] = angle
    return angles


def main():
    report = verify(swing, 0.2, 1_000_000)
    print(report)
    print("The loop:", explain(swing, 0.2, 1_000_000).verdicts[0])
    assert report


if __name__ == "__main__":
    main()
