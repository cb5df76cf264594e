"""Detection on public data through `monitor replay`, beside peers. The protocols are in docs/detection.md.

python -m benchmarks.detection DATA_FOLDER [--peers]

--peers needs `pip install '.[peers]'`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

TEP_INPUTS, TEP_OUTPUTS = [f"XMV{i}" for i in range(1, 12)], [f"XMEAS{i}" for i in range(1, 42)]
HARD_FAULTS = (3, 9, 15)
RATE = 0.01


@dataclass
class Run:
    files: list[Path]
    inputs: list[str]
    outputs: list[str]
    warmup: int
    time_field: str = "time"
    setpoints: tuple[str, ...] = ()

    def table(self):
        return pd.concat([pd.read_csv(file, sep=None, engine="python") for file in self.files])

    def values(self):
        return self.table()[self.inputs + self.outputs].to_numpy(float)


def ours(run):
    """Each detector gives its flags for the rows after the warm-up, and its alerts if it has any."""
    with tempfile.TemporaryDirectory() as folder:
        config, scores, alerts = (Path(folder, name) for name in ("c.toml", "scores.csv", "alerts.jsonl"))
        keys = "".join(
            f"{key} = {json.dumps(getattr(run, key))}\n"
            for key in ("inputs", "outputs", "setpoints", "warmup")
        )
        config.write_text(f'[input]\ntime_field = "{run.time_field}"\n[[models]]\n{keys}')
        command = ["replay", "-c", config, *run.files, "--scores", scores, "--alerts", alerts]
        subprocess.run([sys.executable, "-m", "monitor", *command], check=True, capture_output=True)
        fired = sum(json.loads(line)["status"] == "firing" for line in alerts.read_text().splitlines())
        return pd.read_csv(scores)["outlier"].to_numpy()[run.warmup :] == 1, fired


def pyod_detector(name):
    def detect(run):
        from pyod.models import mcd, pca

        values, model = (
            run.values(),
            {"PCA": pca.PCA, "MCD": mcd.MCD}[name](contamination=RATE, random_state=0),
        )
        return model.fit(values[: run.warmup]).predict(values[run.warmup :]) == 1, None

    return detect


def half_space_trees(run):
    from river import anomaly, preprocessing

    scaler, model = (
        preprocessing.MinMaxScaler(),
        anomaly.QuantileFilter(anomaly.HalfSpaceTrees(seed=0), 1 - RATE),
    )
    flags = []
    for row in run.values():
        scaler.learn_one(record := dict(enumerate(row.tolist())))
        record = scaler.transform_one(record)
        flags.append(model.classify(model.score_one(record)))
        model.learn_one(record)
    return np.array(flags[run.warmup :], bool), None


PEERS = {
    "PyOD PCA": pyod_detector("PCA"),
    "PyOD MCD": pyod_detector("MCD"),
    "river HalfSpaceTrees": half_space_trees,
}


def tennessee_eastman(folder, detect):
    def run(*names):
        return Run([folder / f"tep/{name}.csv.gz" for name in names], TEP_INPUTS, TEP_OUTPUTS, 500)

    results = [detect(run("train", f"test{fault:02}")) for fault in range(22)]
    rates = {fault: 100 * results[fault][0][160:].mean() for fault in range(1, 22)}
    normal = np.concatenate([results[0][0], *(flags[:160] for flags, _ in results[1:])])
    long_flags, long_alerts = detect(run("long_normal"))
    figures = {
        "TEP, mean of 21, %": np.mean(list(rates.values())),
        "TEP, mean of 18, %": np.mean([rate for fault, rate in rates.items() if fault not in HARD_FAULTS]),
        "TEP false alarms, %": 100 * normal.mean(),
        "long normal run: outliers, %": 100 * long_flags.mean(),
    }
    if long_alerts is not None:
        alerts = [fired for _, fired in results[1:]]
        figures["long normal run: alerts"] = long_alerts
        figures["median alerts for a fault"] = np.median(alerts)
        figures["of faults 1 to 20, alerted"] = np.count_nonzero(alerts[:20])
    return figures | {f"  fault {fault}, %": rate for fault, rate in rates.items()}


def skab(folder, detect):
    inputs = ["Current", "Voltage"]
    outputs = [
        "Accelerometer1RMS",
        "Accelerometer2RMS",
        "Pressure",
        "Temperature",
        "Thermocouple",
        "Volume Flow RateRMS",
    ]
    files = [file for file in sorted(folder.glob("skab/*/*.csv")) if file.parent.name != "anomaly-free"]
    runs = [Run([file], inputs, outputs, 400, "datetime") for file in files]
    flags = np.concatenate([detect(run)[0] for run in runs])
    faulty = np.concatenate([run.table()["anomaly"].to_numpy()[400:] == 1 for run in runs])
    free, _ = detect(Run([folder / "skab/anomaly-free/anomaly-free.csv"], inputs, outputs, 400, "datetime"))
    return {
        "SKAB F1": 2 * (flags & faulty).sum() / (flags.sum() + faulty.sum()),
        "SKAB false alarms, %": 100 * flags[~faulty].mean(),
        "SKAB missed, %": 100 * (~flags[faulty]).mean(),
        "SKAB anomaly-free run: outliers, %": 100 * free.mean(),
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="holds tep/ and skab/")
    parser.add_argument("--peers", action="store_true")
    options = parser.parse_args()
    detectors = {"canonical-monitor": ours} | (PEERS if options.peers else {})
    columns = {
        name: skab(options.folder, detect) | tennessee_eastman(options.folder, detect)
        for name, detect in detectors.items()
    }
    print(pd.DataFrame(columns).to_string(float_format="{:.3f}".format, na_rep="-"))


if __name__ == "__main__":
    main()
