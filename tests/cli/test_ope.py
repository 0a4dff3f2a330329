import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from dayflip import ope
from dayflip.cli.main import main
from tests.ope.reference import World

WORLD = World(1, stop=0.2)
LOG = WORLD.log(120)
STATES, ACTIONS = np.array(["low", "mid", "peak"]), np.array(["hold", "push"])
EXPECTED = ope.evaluate(**LOG, target=WORLD.target)


def frame():
    episode, step = np.nonzero(np.arange(5) < LOG["lengths"][:, None])
    state = LOG["states"][episode, step]
    columns = {
        "episode": episode,
        "step": step,
        "state": STATES[state],
        "action": ACTIONS[LOG["actions"][episode, step]],
        "reward": LOG["rewards"][episode, step],
        "propensity": LOG["propensities"][episode, step],
        "new_hold": WORLD.target[state, 0],
        "new_push": WORLD.target[state, 1],
        "load": state + (episode * 5 + step) / 1000,
    }
    return pl.DataFrame(columns)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame().write_csv("log.csv")
    wide = pl.DataFrame({"state": STATES, "hold": WORLD.target[:, 0], "push": WORLD.target[:, 1]})
    wide.write_csv("wide.csv")
    long = wide.unpivot(index="state", variable_name="action", value_name="probability")
    long.write_csv("long.csv")


def run(arguments):
    return CliRunner().invoke(main, ["ope", *arguments.split()], catch_exceptions=False)


def answer(arguments):
    result = run(f"{arguments} --json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def assert_same(found, expected=EXPECTED):
    assert list(found) == list(expected)
    for name, estimate in expected.items():
        assert found[name]["ci"] == pytest.approx(estimate.ci), name


@pytest.mark.parametrize("writer", ["write_csv", "write_parquet", "write_ndjson"])
def test_shuffled_uneven_rows_with_the_users_names_equal_the_padded_log(writer):
    names = {"episode": "Trip ID", "step": "t", "state": "zone", "action": "move", "reward": "gmv"}
    getattr(frame().sample(fraction=1, shuffle=True, seed=0).rename(names), writer)("other")
    options = "--episode trip_id --step t --state zone --action move --reward gmv"
    assert_same(answer(f"other --target columns:new_ {options}")["estimates"])


@pytest.mark.parametrize("target", ["wide.csv", "long.csv"])
def test_a_policy_table_is_wide_or_long(target):
    assert_same(answer(f"log.csv --target {target}")["estimates"])


def test_deterministic_policies_and_a_comparison(tmp_path):
    chosen = pl.when(pl.col("state") == "peak").then(pl.lit("push")).otherwise(pl.lit("hold"))
    frame().with_columns(new=chosen).write_csv("log.csv")
    (tmp_path / "rule.csv").write_text("state,action,why\nlow,hold,\nmid,hold,\npeak,push,busy\n")
    expected = ope.compare(**LOG, target=[[1, 0], [1, 0], [0, 1]], baseline=[[1, 0]] * 3, gamma=0.9)
    for target in ("choice:new", "rule.csv"):
        found = answer(f"log.csv --target {target} --baseline always:HOLD --gamma 0.9")
        assert_same(found["difference"], expected.difference)


def test_a_supplied_q_model():
    q = WORLD.q(WORLD.target)[0]
    pl.DataFrame({"state": STATES, "push": q[:, 1], "hold": q[:, 0]}).write_csv("q.csv")
    expected = ope.evaluate(**LOG, target=WORLD.target, q=q)
    assert_same(answer("log.csv --target wide.csv --q q.csv")["estimates"], expected)


def test_a_long_q_table_is_read_from_its_q_column_alone():
    q = WORLD.q(WORLD.target)[0]
    both = pl.read_csv("long.csv").with_columns(q=q.T.ravel())
    both.write_csv("both.csv")
    expected = ope.evaluate(**LOG, target=WORLD.target, q=q)
    assert_same(answer("log.csv --target both.csv --q both.csv")["estimates"], expected)
    both.rename({"q": "estimate"}).write_csv("q.csv")
    assert "no column named 'q'" in run("log.csv --target wide.csv --q q.csv").output


def test_a_mistyped_label_shows_among_the_rarest():
    rows = frame()
    rows[3, "state"], rows[4, "action"] = "peek", "psuh"
    rows.write_csv("log.csv")
    output = run("log.csv --target columns:new_ --state state --bin load=10").output
    assert "Rows by state, rarest first: 'peek' 1, " in output
    assert "Rows by action, rarest first: 'psuh' 1, " in output
    assert f"'low' {(rows['state'] == 'low').sum()}" in output
    assert "and 2 more." in output


def test_continuous_states_are_binned_as_told():
    assert_same(answer("log.csv --target columns:new --bin load=1,2")["estimates"])
    assert_same(answer("log.csv --target wide.csv --state state --bin load=1")["estimates"])
    assert "--bin load=10" in run("log.csv --target columns:new --state load").output


@pytest.mark.parametrize(
    "step",
    [
        pl.col("step") * 0.5 - 1,
        pl.col("step") * 15,
        pl.datetime(2027, 1, 20, 8 + pl.col("step")),
        pl.datetime(2027, 1, 20, 8 + pl.col("step")).dt.to_string("%d/%m/%Y %-H:%M"),
    ],
)
def test_steps_may_be_any_numbers_or_times(step):
    frame().with_columns(step=step).reverse().write_csv("log.csv")
    assert_same(answer("log.csv --target wide.csv")["estimates"])


def test_logs_without_steps_or_episodes():
    frame().sort("step", "episode").drop("step").write_csv("log.csv")
    assert "--in-order" in run("log.csv --target wide.csv").output
    assert_same(answer("log.csv --target wide.csv --in-order")["estimates"])
    rows = frame().drop("episode", "state")
    rows.write_csv("log.csv")
    assert "--one-step" in run("log.csv --target always:push").output
    found = answer("log.csv --target always:push --one-step --estimator is")
    expected = ((rows["action"] == "push") * rows["reward"] / rows["propensity"]).mean()
    assert found["estimates"]["is"]["value"] == pytest.approx(expected)


def test_the_table_names_the_recommendation_and_the_unsupported_share(tmp_path):
    (tmp_path / "new.csv").write_text("action,probability\nhold,0.4\npush,0.35\n[b]wait,0.25\n")
    for options in ("", "--baseline logged"):
        output = run(f"log.csv --target new.csv {options}").output
        assert "25.0% of the target's decisions" in output
        assert "Recommended: w-mdr" in output
        assert "assumes that the state" in output


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("propensity", 0, "row 3 is 0"),
        ("propensity", -0.7, "row 3 is -0.7, which looks like a log-probability"),
        ("propensity", 1.5, "row 3 is 1.5, above 1"),
        ("propensity", None, "row 3 is absent"),
        ("reward", None, "Row 3, column 'reward'"),
        ("state", None, "Row 3, column 'state'"),
        ("action", "Hold", "both 'Hold' and 'hold'"),
        ("step", 0, "already has"),
        ("step", 9, "missing from its episode"),
        ("new_hold", 0.99, "at row 3"),
    ],
)
def test_a_bad_cell_is_refused_by_its_row(column, value, words):
    rows = frame().filter(pl.len().over("episode") == 5)
    rows[1, column] = value
    rows.write_csv("log.csv")
    result = run("log.csv --target columns:new_")
    assert result.exit_code == 1
    assert words in result.output


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ("state,action\nlow,hold\nmid,hold\n", "no row for state 'peak'"),
        ("state,hold,push\nlow,1,0\nmid,1,0\npeak,1,1\n", "at state 'peak'"),
        ("zone,action\nlow,hold\nmid,hold\n", "repeats an earlier row"),
        ("state,action,p\nlow,hold,.6\nmid,hold,.7\npeak,push,.9\n", "named 'probability'"),
        ("action\nstay\n", "none of the log's actions"),
    ],
)
def test_a_bad_policy_is_refused(tmp_path, policy, words):
    (tmp_path / "policy.csv").write_text(policy)
    result = run("log.csv --target policy.csv")
    assert result.exit_code == 1
    assert words in result.output
