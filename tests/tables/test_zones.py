import pickle
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from importlib.resources import files

import polars as pl
import pytest

from dayflip.tables.zones import in_zone, wall_clock
from dayflip.zones import zone_named


@pytest.mark.parametrize(
    "name",
    ["America/Vancouver", "Australia/Lord_Howe", "Africa/Casablanca", "Europe/Dublin", "UTC"],
)
def test_columns_follow_the_same_rules_as_the_clock(name):
    first = datetime(2025, 12, 30, tzinfo=UTC)
    instants = [first + timedelta(minutes=30 * n) for n in range(48 * 500)]
    walls = [instant.astimezone(zone_named(name)).replace(tzinfo=None) for instant in instants]
    assert wall_clock(pl.Series(instants), name).to_list() == walls
    assert in_zone(pl.Series(walls), name).to_list() == instants
    assert in_zone(pl.Series(walls[::-1]), name).to_list() == instants[::-1]


def test_vancouver_stays_on_summer_time_from_2026():
    midnight = pl.Series([datetime.fromisoformat("2026-12-20T00:00-07:00")])
    assert str(wall_clock(midnight, "America/Vancouver")[0]) == "2026-12-20 00:00:00"


def test_the_hosts_rules_are_not_used(tmp_path, monkeypatch):
    (tmp_path / "Japan").write_bytes(files("tzdata.zoneinfo").joinpath("UTC").read_bytes())
    monkeypatch.setenv("PYTHONTZPATH", str(tmp_path))
    script = (
        "import datetime as d, zoneinfo; from dayflip.zones import zone_named\n"
        "for get in zoneinfo.ZoneInfo, zone_named: print(get('Japan').utcoffset(d.datetime.now()))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["0:00:00", "9:00:00"]


def test_a_zone_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(zone_named("Japan"))) is zone_named("Japan")
