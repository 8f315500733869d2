import json
import os
import subprocess
import sys
from pathlib import Path

from examples.travel_desk import app
from turnledger.cli.eval_commands import _with_model

CORPUS = """
[state.trip.T1]
name = "Oslo"
[[case]]
name = "renamed"
turn = [{ say = "rename Oslo to Bergen", events = [{ event = "name_set", with.name = "Bergen" }] }]
[[case]]
name = "labelled otherwise"
turn = [{ say = "rename Oslo to Bergen" }]
"""


def test_eval_fails_on_a_wrong_effect_and_leaves_the_users_data_alone(tmp_path):
    (tmp_path / "trips.toml").write_text(CORPUS)
    own = {
        "PYTHONPATH": str(Path(__file__).parents[3]),
        "TURNLEDGER_DATABASE_URL": f"postgresql:///mine?host={tmp_path}",
        "TURNLEDGER_MODEL": "",
    }
    command = [
        sys.executable,
        "-m",
        "turnledger.cli",
        "eval",
        ".",
        "--app",
        "examples.travel_desk:app",
        "--json",
    ]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | own, capture_output=True, timeout=300)
    assert done.returncode == 1, done.stderr
    report = json.loads(done.stdout)
    assert (report["passed"], report["findings"]["wrong_effect"], report["calls"]["total"]) == (1, 1, 0)
    assert [path.name for path in tmp_path.iterdir()] == ["trips.toml"]


def test_a_slow_model_is_not_cut_off_by_the_applications_limit_on_a_stage():
    slow = _with_model(app, "compatible:small@http://127.0.0.1:1/v1", 400, None, None)
    assert slow.limits.language_seconds >= slow.options.interpreter.understanding.at("high").seconds > 400
