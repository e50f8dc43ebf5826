"""Tracks a moving target through noisy readings, some missing, with a Kalman filter that is an object."""

import numpy as np

from autoloop import autojit, verify


class Tracker:
    def __init__(self, dt, noise):
        self.motion = np.eye(4) + dt * np.eye(4, k=2)
        self.sensor = np.eye(2, 4)
        self.noise = noise
        self.state, self.covariance = np.zeros(4), 10 * np.eye(4)
        self.missed = 0

    def predict(self):
        self.state = self.motion @ self.state
        self.covariance = self.motion @ self.covariance @ self.motion.T + 1e-3 * np.eye(4)

    def correct(self, reading):
        spread = self.sensor @ self.covariance @ self.sensor.T + self.noise**2 * np.eye(2)
        gain = np.linalg.solve(spread, self.sensor @ self.covariance).T
        self.state += gain @ (reading - self.sensor @ self.state)
        self.covariance -= gain @ self.sensor @ self.covariance

    @autojit
    def follow(self, readings):
        track = []
        for reading in readings:
            self.predict()
            if np.isnan(reading).any():
                self.missed += 1
            else:
                self.correct(reading)
            track.append(self.state[:2].copy())
        return np.array(track)


def main():
    rng = np.random.default_rng(0)
    times = 0.1 * np.arange(5000)
    truth = 20 * np.column_stack([np.sin(0.05 * times), np.sin(0.03 * times)])
    readings = truth + rng.normal(0, 1, truth.shape)
    readings[rng.random(len(times)) < 0.1] = np.nan

    tracker = Tracker(dt=0.1, noise=1.0)
    track = tracker.follow(readings)
    print(f"{tracker.missed} readings were missing.")
    print(f"Error of the readings: {np.nanstd(readings - truth):.2f}. Of the track: {np.std(track - truth):.2f}.")
    print(report := verify(Tracker(dt=0.1, noise=1.0).follow, readings))
    assert report


if __name__ == "__main__":
    main()
