"""Random linear plants with known noise, for tests of what the monitor should and should not notice."""

import os
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from monitor import Monitor

WARMUP = 500
STRUCTURES = ("static", "lagged", "settling")


def seeds(count):
    """Tests of detection state rates, so any other SEED_SHIFT must pass too."""
    return range(shift := int(os.environ.get("SEED_SHIFT", 0)), shift + count)


def plants(count, **keys):
    return [Plant(seed, STRUCTURES[seed % 3], **keys) for seed in seeds(count)]


def share(trial, count=30, **keys):
    """Of random plants, on which `trial` comes out true."""
    return np.mean([bool(trial(plant)) for plant in plants(count, **keys)])


def smooth(noise, pole):
    """First-order autocorrelation, at the same variance."""
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], noise, axis=0)


@dataclass
class Plant:
    """Inputs have unit variance, and so has the noise: σ is 1 everywhere.

    static: outputs follow the inputs at once. lagged: noise enters a first-order process.
    settling: a first-order process, read by noisy sensors.
    """

    seed: int
    structure: str = "lagged"
    noise: str = "gaussian"
    inputs: int = 3
    outputs: int = 5

    def __post_init__(self):
        self.random = np.random.default_rng(self.seed)
        self.gains = 2 * self.random.normal(size=(self.inputs, self.outputs))
        self.poles = self.random.uniform(0.3, 0.7, self.outputs) * (self.structure != "static")
        self.tags = [f"u{i}" for i in range(self.inputs)] + [f"y{i}" for i in range(self.outputs)]

    def monitor(self, **settings):
        return Monitor(inputs=self.tags[: self.inputs], outputs=self.tags[self.inputs :], **settings)

    def drive(self, records):
        return smooth(self.random.normal(size=(records, self.inputs)), 0.9)

    def respond(self, inputs):
        shape = (len(inputs), self.outputs)
        if self.noise == "heavy":
            noise = self.random.standard_t(4, shape) / np.sqrt(2)
        else:
            noise = smooth(self.random.normal(size=shape), 0.8 if self.noise == "autocorrelated" else 0.0)
        outputs = inputs @ self.gains
        for j, pole in enumerate(self.poles):
            outputs[:, j] = lfilter([1 - pole], [1, -pole], outputs[:, j])
            if self.structure == "lagged":
                noise[:, j] = lfilter([1], [1, -pole], noise[:, j])
        return np.hstack((inputs, outputs + noise)) + 50

    def run(self, records):
        return self.respond(self.drive(records))


def fired(scores, *kinds):
    return [a for a in scores.alerts if a.status == "firing" and (not kinds or a.kind in kinds)]


def story(scores):
    return [(alert.kind, alert.status, alert.tags[0].name) for alert in scores.alerts]


def row_of(alert):
    """Records without a time are stamped one second apart, from the epoch."""
    return int(alert.time.timestamp())


def outlier_rate(scores):
    return scores.outlier[scores.state == "scored"].mean()
