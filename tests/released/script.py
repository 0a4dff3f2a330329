"""The calls that were made to the release with schema 0001, through its HTTP interface alone."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent
START = date(2026, 2, 23)
# An odd count leaves a pair half drawn.
STORED_DAYS, LATER_DAYS, HISTORY_DAYS = 17, 7, 10
EXPERIMENTS = {
    "tmdp": {"covariates": ["rain"], "planned_days": 16},
    "nmdp": {"design": "nmdp"},
    "mdp": {"design": "mdp", "paired": False, "washout": 1},
    "cities": {
        "markets": [{"id": "nyc", "timezone": "America/New_York"}, {"id": "paris"}],
        "step_minutes": 60,
        "metrics": [{"id": "yield", "column": "reward", "per": "drivers", "margin": 0.1}],
    },
    "stopped": {"aa": True},
}


def day(number):
    return str(START + timedelta(number))


def markets(name):
    return [market["id"] for market in EXPERIMENTS[name].get("markets", [{"id": "default"}])]


def post(http, path, **body):
    return http.post(path, json=body).raise_for_status().json()


def trajectory(market, number, action):
    # RandomState's stream is frozen, so the days do not move with NumPy's version.
    rng = np.random.RandomState(1000 * len(market) + number)
    # New York's clocks go forward on March 8.
    steps = 3 if (market, day(number)) == ("nyc", "2026-03-08") else 4
    drivers, rain = rng.randint(20, 30, steps), rng.exponential(size=steps).round(2)
    reward = 20 + 5 * action + 0.1 * drivers - rain + (1 + 4 * action) * rng.normal(size=steps)
    columns = {"reward": reward.round(3), "drivers": drivers, "rain": rain}
    return {name: values.tolist() for name, values in columns.items()}


def play(http, name, numbers):
    assignments = []
    for number in numbers:
        for market in markets(name):
            place = {"experiment": name, "market": market, "day": day(number)}
            assignments.append(post(http, "/assign", **place, state={"drivers": 20 + number % 9}))
            values = trajectory(market, number, assignments[-1]["action"])
            post(http, "/observe", **place, trajectory=values)
    return assignments


def begin(http):
    for seed, (name, settings) in enumerate(EXPERIMENTS.items()):
        post(http, "/experiments", id=name, steps=4, state=["drivers"], seed=seed, **settings)
        history = [
            {"market": market, "day": day(number), "trajectory": trajectory(market, number, 0)}
            for market in markets(name)
            for number in range(-HISTORY_DAYS, 0)
        ]
        post(http, f"/experiments/{name}/history", days=history)
        play(http, name, range(STORED_DAYS))
    revised = trajectory("default", 3, 0) | {"reward": [21.0, None, 23.5, 22.0]}
    post(http, "/observe", experiment="tmdp", day=day(3), trajectory=revised, revise=True)
    post(http, f"/experiments/mdp/days/{day(5)}/exclude", reason="Payments were down.")
    post(http, "/experiments/stopped/stop", reason="Done.")


def answers(http):
    paths = ["/experiments/{}/days", "/ate?experiment={}"]
    found = {
        path: http.get(path).raise_for_status().json()
        for path in [path.format(name) for path in paths for name in EXPERIMENTS]
    }
    revised = http.get(f"/experiments/tmdp/days/{day(3)}").raise_for_status().json()
    for revision in revised["revisions"]:
        del revision["replaced_at"]
    return found | {"revised": revised}


def go_on(http):
    later = range(STORED_DAYS, STORED_DAYS + LATER_DAYS)
    return {name: play(http, name, later) for name in EXPERIMENTS if name != "stopped"}
