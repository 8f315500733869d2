"""Settings from the environment."""

import pytest

from turnledger import SetupError
from turnledger.actors.settings import Settings
from turnledger.gateway.token_settings import configured_tokens


@pytest.mark.parametrize(
    ("slip", "meant", "read"),
    [
        ("DATABSE_URL", "DATABASE_URL", Settings.given),
        ("DATABASE_URI", "DATABASE_URL", Settings.given),
        ("RAY_ADRESS", "RAY_ADDRESS", Settings.given),
        ("JWT_AUDIANCE", "JWT_AUDIENCE", configured_tokens),
    ],
)
def test_a_misspelt_variable_is_refused_without_its_value(monkeypatch, slip, meant, read):
    monkeypatch.setenv(f"TURNLEDGER_{slip}", "hunter2")
    with pytest.raises(SetupError, match=f"TURNLEDGER_{slip}.*TURNLEDGER_{meant}") as refusal:
        read()
    assert "hunter2" not in str(refusal.value)


def test_variables_of_other_programs_are_left_alone(monkeypatch):
    for name in ("SERVICE_HOST", "PORT_8000_TCP", "TEST_DATABASE_URL", "APP", "HOSTS_2"):
        monkeypatch.setenv(f"TURNLEDGER_{name}", "other")
    monkeypatch.setenv("TURNLEDGER_HOSTS", "3")
    assert Settings.given().hosts == 3
