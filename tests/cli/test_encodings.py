"""Output that cannot show a letter escapes it, and the command still succeeds."""

import pytest
from click.testing import CliRunner

from dayflip.cli.main import COMMANDS, main


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_names_and_help_print_in_any_encoding(sqlite_url, encoding):
    runner = CliRunner(encoding, env={"DAYFLIP_DATABASE_URL": sqlite_url})
    for words in (["keys", "create", "Łódź"], *([name, "--help"] for name in COMMANDS)):
        assert runner.invoke(main, words).exit_code == 0, words
    listing = runner.invoke(main, ["keys", "list"]).stdout_bytes
    assert "Łódź".encode(encoding, "backslashreplace") in listing or "Łódź".encode() in listing
