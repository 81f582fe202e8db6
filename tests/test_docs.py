"""The manual's code runs, its commands parse, and its generated pages are current."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from bnpzoo import cli

ROOT = Path(__file__).parent.parent
PAGES = {
    path.name: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if path.name not in ("api.md", "programs.md", "plain.md")
}
BLOCK = re.compile(r"^ *```py\w*\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def commands_in(text):
    """In backticks, in a shell block, or in an indented one."""
    shell = "".join(re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    lines = re.findall(r"^bnpzoo (.+)", shell, re.MULTILINE)
    return lines + re.findall(r"`bnpzoo ([^`]+)`", text) + re.findall(r"\n {4}bnpzoo (.+)", text)


@pytest.mark.ecosystem
@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if BLOCK.search(text)])
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in BLOCK.finditer(PAGES[page]):
        if "import bnpzoo" in block[1]:  # it claims to stand alone
            names = {}
        above = "\n" * PAGES[page].count("\n", 0, block.start(1))  # so errors give the page's line
        exec(compile(above + block[1], page, "exec"), names)


def help_for(capsys, *words):
    with pytest.raises(SystemExit, match="0"):
        cli.parser().parse_args([*words, "--help"])
    return capsys.readouterr().out


@pytest.mark.parametrize("command", sorted(set(commands_in("\n".join(PAGES.values())))))
def test_the_commands_parse(command, tmp_path, monkeypatch, capsys):
    words = shlex.split(command, comments=True)
    if len(words) == 1:  # only named, so its required arguments may be absent
        help_for(capsys, *words)
    elif words[1].startswith("examples/"):  # its data are at hand, so it can run too
        monkeypatch.chdir(tmp_path)
        assert cli.main([words[0], str(ROOT / words[1]), *words[2:]]) == 0
    else:
        cli.parser().parse_args(words)


def test_the_command_lines_page_has_every_command_and_option(capsys):
    page = PAGES["cli.md"]
    commands = re.findall(r"^ {4}([a-z-]+)", help_for(capsys), re.MULTILINE)
    assert re.findall(r"^## ([a-z-]+)$", page, re.MULTILINE) == commands
    offered = "".join(help_for(capsys, command) for command in commands) + help_for(capsys)
    assert set(re.findall(r"--\w[\w-]*", page)) == set(re.findall(r"--\w[\w-]*", offered))


def test_the_pages_taken_from_the_source_are_current():
    for name, text in runpy.run_path(str(ROOT / "docs" / "build.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run: python docs/build.py"
