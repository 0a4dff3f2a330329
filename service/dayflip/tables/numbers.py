"""Numbers as people and programs spell them, read from distinct pieces of text."""

from collections.abc import Callable

import polars as pl

from dayflip.tables.cells import Refuse
from dayflip.zones import DAY_SECONDS

NO_NUMBER = ["", "-", "–", "—", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"]
FLAGS = dict.fromkeys(["y", "yes", "t", "true"], "1") | dict.fromkeys(
    ["n", "no", "f", "false"], "0"
)
GROUPING = {"point": r"[,\s'’]", "comma": r"[.\s'’]"}
# Digits are grouped in threes, or as in India: 1,20,000.
NUMBER = {
    mark: rf"^[+-]?(\d*|[1-9]\d{{0,2}}({GROUPING[mark]}\d{{3}})+{lakhs})"
    rf"([{sign}]\d*)?([eE][+-]?\d+)?$"
    for mark, sign, lakhs in (("point", ".", r"|[1-9]\d?(,\d\d)+,\d{3}"), ("comma", ",", ""))
}
CURRENCY = (
    r"[a-z]{0,3}\p{Sc}|kr\.?|zł|kč|ft|lei|rs\.?|rp|rm|円|元|usd|eur|gbp|jpy|cny|inr|cad|aud|nzd|chf"
    r"|sek|nok|dkk|pln|czk|huf|brl|mxn|zar|sgd|hkd|krw|idr|aed|sar|try"
)
# A sign may stand outside the currency or after the number, and accountants use brackets.
AMOUNT = (
    rf"^(?<outer>[-+(])? ?(?<before>{CURRENCY})? ?(?<inner>[-+(])? ?"
    rf"(?<digits>[\d.,](?:.*?\d)??\.?)?(?<close>[-)])? ?(?<after>{CURRENCY}|%)?(?<last>\))?$"
)
POINT_CURRENCIES = ["$", "us$", "usd", "£", "gbp", "¥", "₹"]
"""Where one of these stands before 1,200, the comma groups thousands."""
# As a clock shows them (pandas and workbooks add days), and in ISO 8601.
DURATIONS = (
    r"^(?:(?<days>-?\d+) days?,? ?|1899-12-31 )?"
    r"(?:(?<sign>[+-])?(?<hours>\d+):(?<minutes>[0-5]\d):(?<seconds>[0-5]\d(?:\.\d+)?))?$",
    r"^(?<sign>-)?p(?:(?<days>-?\d+)d)?t"
    r"(?:(?<hours>\d+)h)?(?:(?<minutes>\d+)m)?(?:(?<seconds>\d+(?:\.\d+)?)s)?$",
)


def read_numbers(
    text: pl.Series, refuse: Refuse, mark: str | None, settle: Callable[[], list[str]], doubt: str
) -> pl.Series:
    """Unless `mark` is given, the column must prove its decimal mark, or else `settle` must.

    `doubt` holds the marks that may group thousands in this file.
    """
    amounts = _amounts(text)
    digits, unit = amounts["digits"], amounts["unit"]
    units = unit.drop_nulls().unique(maintain_order=True)
    if len(units):
        # A currency is often left off, but 5% beside a bare 6 could mean either.
        bare = unit.is_null() & digits.str.contains("[1-9]") & (units[0] == "%")
        refuse(bare | (unit != units[0]).fill_null(False), f"is not in {units[0]}, as others are")
    if not mark and not (mark := next(iter(proven_marks(text)), None)):
        # Money seldom has three decimals, so €1.200 is in doubt in any file.
        doubt = ".," if len(units) and units[0] != "%" else doubt
        unsure = digits.str.contains(rf"^\d+[{doubt}]\d{{3}}$")
        marks = settle() if unsure.any() else ["point"]
        if amounts["before"].is_in(POINT_CURRENCIES).any() and not digits.str.contains(r"\.").any():
            marks = ["point"]
        if len(marks) != 1:
            refuse(unsure, "can be read two ways. Set the option decimal to point or comma")
        mark = marks[0]
    plain = digits.str.replace_all(GROUPING[mark], "").str.replace(",", ".")
    numbers = plain.cast(pl.Float64, strict=False)
    bad = digits.is_not_null() & (numbers.is_null() | ~digits.str.contains(NUMBER[mark]))
    refuse(bad, f"is not a number with a decimal {mark}, a yes or no, or empty")
    return numbers * amounts["sign"] / (100 if "%" in units.to_list() else 1)


def read_durations(text: pl.Series, refuse: Refuse) -> pl.Series:
    """In seconds."""

    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    words = _words(text)
    pattern = max(DURATIONS, key=lambda pattern: words.str.contains(pattern).sum())
    refuse(~words.str.contains(pattern), "is not a duration such as 00:05:30")
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    clock = 3600 * part("hours") + 60 * part("minutes") + part("seconds")
    parts = words.str.extract_groups(pattern).struct.unnest()
    seconds = parts.select(DAY_SECONDS * part("days") + sign * clock).to_series()
    return seconds.set(words.is_null(), None)


def spells_durations(text: pl.Series) -> bool:
    words = _words(text).drop_nulls()
    return any(2 * words.str.contains(pattern).sum() > len(words) for pattern in DURATIONS)


def all_missing(text: pl.Series) -> bool:
    return not _words(text.unique()).count()


def spells_numbers(text: pl.Series) -> bool:
    """Whether any value starts like one, so that a bad cell does not disguise its column."""
    return _words(text).str.contains(rf"^[-+(]?({CURRENCY})? ?[-+(]?[.,]?\d").any()


def proven_marks(text: pl.Series) -> list[str]:
    """The decimal marks without which some value is no number, the best attested first."""
    digits = _amounts(text)["digits"]
    point, comma = (digits.str.contains(NUMBER[mark]) for mark in ("point", "comma"))
    proofs = {"point": (point & ~comma).sum(), "comma": (comma & ~point).sum()}
    return sorted(filter(proofs.get, proofs), key=lambda mark: -proofs[mark])


def _words(text: pl.Series) -> pl.Series:
    words = text.str.normalize("NFKC").str.to_lowercase().str.replace("−", "-")
    return words.replace(dict.fromkeys(NO_NUMBER))


def _amounts(text: pl.Series) -> pl.DataFrame:
    """The sign, unit and digits of each value. What is no amount is left whole in `digits`."""
    words = _words(text).replace(FLAGS)
    parts = words.str.extract_groups(AMOUNT).struct.unnest()
    signs = pl.concat_str("outer", "inner", "close", "last", ignore_nulls=True)
    unit = pl.coalesce("before", "after")
    sound = pl.col("digits").is_not_null() & signs.is_in(["", "+", "-", "()"])
    return parts.select(
        "before",
        unit=unit,
        sign=pl.when(signs.is_in(["-", "()"])).then(-1).otherwise(1),
        digits=pl.when(sound)
        .then("digits")
        # A spreadsheet's accounting format writes zero as "$ -".
        .when(unit.is_not_null() & (signs == "-"))
        .then(pl.lit("0"))
        .otherwise(pl.lit(words)),
    )
