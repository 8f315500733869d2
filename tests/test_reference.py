"""The reference pages name every setting, option, limit and code that the source has."""

import re
import tomllib
from dataclasses import fields
from pathlib import Path

import pytest

from turnledger.actors.settings import Settings
from turnledger.domain.app import Options
from turnledger.domain.turns import Limits
from turnledger.gateway.token_settings import TokenSettings

ROOT = Path(__file__).parent.parent
FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
SOURCE = "\n".join(path.read_text() for folder in FOLDERS for path in (ROOT / folder).rglob("*.py"))
SETTINGS = (ROOT / "docs" / "settings.md").read_text()
ERRORS = (ROOT / "docs" / "errors.md").read_text()


def defaults_under(heading):
    section = SETTINGS.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^\| `(\w+)` \| (.+?) \|", section, re.MULTILINE))


def codes_in_the_source():
    wording = (ROOT / "domain" / "wording" / "en.toml").read_text()
    notices = re.findall(r"^# Notices.*?\n\n", wording, re.MULTILINE | re.DOTALL)
    named = re.findall(r'(?:(?<!, step\.)\bcode ?= ?|\bnotice\(|\.tell\(|codes\.append\()\s*"(\w+)"', SOURCE)
    # This key is a second wording of channel_not_allowed.
    return {*tomllib.loads("".join(notices)), *named} - {"answer_by_code"}


def codes_on_the_page():
    rows = re.findall(r"^\|(?: `[A-Z]\w+` \|| \|)?([^|]+)\|", ERRORS, re.MULTILINE)
    return set(re.findall(r"`([a-z_]+)`", "".join(rows)))


@pytest.mark.parametrize(("heading", "model"), [("Settings", Settings), ("Limits", Limits)])
def test_each_setting_and_limit_is_listed_with_its_default(heading, model):
    listed = defaults_under(heading)
    assert listed.keys() == model.model_fields.keys()
    for name, field in model.model_fields.items():
        if field.default_factory is None:
            assert (name, listed[name].replace(",", "").lower()) == (name, str(field.default).lower())


def test_each_option_of_app_is_listed():
    assert defaults_under("Options of App").keys() == {option.name for option in fields(Options)}


def test_each_variable_is_listed():
    variables = set(re.findall(r"\bTURNLEDGER_[A-Z_]*[A-Z]\b", SOURCE))
    variables |= {f"TURNLEDGER_JWT_{name.upper()}" for name in TokenSettings.model_fields}
    variables -= {f"TURNLEDGER_{name.upper()}" for name in Settings.model_fields}
    assert variables == set(re.findall(r"`(TURNLEDGER_\w+)`", SETTINGS.split("## Other variables")[1]))


def test_each_error_and_notice_code_has_a_row_and_each_row_a_code():
    # The gateway words this one from the HTTP status.
    assert codes_on_the_page() == codes_in_the_source() | {"method_not_allowed"}
