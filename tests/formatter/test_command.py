import os
import stat

import pytest
from click.testing import CliRunner

from policyql.cli.commands.fmt import command

UNTIDY = 'rule a { name: "é",\n severity: low } # c'
TIDY = 'rule a {\n  name: "é"\n  severity: low\n}  # c\n'


def fmt(*arguments, stdin=None):
    return CliRunner().invoke(command, [str(word) for word in arguments], input=stdin, catch_exceptions=False)


@pytest.fixture
def rule(tmp_path):
    path = tmp_path / "a.pql"
    path.write_bytes(UNTIDY.encode())
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r"])
def test_a_file_keeps_its_encoding_and_line_breaks(rule, encoding, line_break):
    rule.write_bytes(UNTIDY.replace("\n", line_break).encode(encoding))
    assert fmt(rule).exit_code == 0
    assert rule.read_bytes() == TIDY.replace("\n", line_break).encode(encoding)
    assert fmt("--check", rule).exit_code == 0


def test_a_link_and_the_permissions_survive(rule, tmp_path):
    rule.chmod(0o640)
    link = tmp_path / "link.pql"
    link.symlink_to(rule)
    assert fmt(link).exit_code == 0
    assert link.is_symlink()
    assert (rule.read_bytes(), stat.S_IMODE(rule.stat().st_mode)) == (TIDY.encode(), 0o640)
    assert set(tmp_path.iterdir()) == {rule, link}


def test_a_formatted_file_is_not_rewritten(rule):
    rule.write_bytes(TIDY.encode())
    os.utime(rule, (1, 1))
    assert fmt(rule).exit_code == 0
    assert rule.stat().st_mtime == 1


@pytest.mark.parametrize(
    ("flag", "shown"), [("--check", "a.pql\n"), ("--diff", "# c\n\\ No newline at end of file\n+rule a {\n")]
)
def test_check_and_diff_write_nothing(rule, flag, shown):
    result = fmt(flag, rule)
    assert (result.exit_code, rule.read_bytes()) == (1, UNTIDY.encode())
    assert shown in result.stdout


def test_standard_input():
    for text in (UNTIDY, TIDY):
        result = fmt("-", stdin=text)
        assert (result.exit_code, result.stdout) == (0, TIDY)
    assert [fmt("--check", "-", stdin=text).exit_code for text in (UNTIDY, TIDY)] == [1, 0]
    result = fmt("-", stdin="rule a {")
    assert (result.exit_code, result.stdout) == (1, "")


def test_in_a_folder_bad_files_stop_nothing_and_yaml_is_skipped(rule, tmp_path):
    others = {"0.pql": b"rule  a { match a && b }", "1.pql": b"rule \xe9", "t.yaml": b"id:  t\n"}
    for name, content in others.items():
        (tmp_path / name).write_bytes(content)
    result = fmt(tmp_path)
    assert (result.exit_code, rule.read_bytes()) == (1, TIDY.encode())
    assert "foreign-operator" in result.stderr
    assert "bad-encoding" in result.stderr
    assert "t.yaml" not in result.stderr
    assert {name: (tmp_path / name).read_bytes() for name in others} == others


def test_a_missing_path_stops_nothing(rule, tmp_path):
    result = fmt(tmp_path / "0.pql", rule)
    assert (result.exit_code, rule.read_bytes()) == (2, TIDY.encode())
    assert "0.pql" in result.stderr


def test_named_yaml_points_to_import(tmp_path):
    (tmp_path / "t.yaml").write_text("id: t\n")
    result = fmt(tmp_path / "t.yaml")
    assert result.exit_code == 1
    assert "policyql import" in result.stderr
