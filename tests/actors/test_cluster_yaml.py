"""cluster.yaml, read as Ray reads it. benchmarks/cluster.py launches it."""

import json
import os
import shlex
import subprocess
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import yaml
from ray._common.usage import usage_lib
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.scripts.scripts import start

from turnledger.actors.ray_embedded import SYSTEM_CONFIG

PATH = Path(__file__).parents[2] / "cluster.yaml"


@pytest.fixture
def config():
    return yaml.safe_load(PATH.read_text())


def validate(config):
    schema = json.loads((files("ray.autoscaler") / "ray-schema.json").read_text())
    # Ray's own check lets any key pass under `provider`.
    jsonschema.validate(
        config["provider"], schema["properties"]["provider"] | {"additionalProperties": False}
    )
    validate_config(prepare_config(config))


def ray_start(commands):
    """The variables set before `ray start`, and its options as Ray's own parser reads them."""
    before, _, after = commands[-1].rpartition(";")[2].partition("ray start")
    options = start.make_context("start", shlex.split(after)).params
    return dict(word.split("=") for word in shlex.split(before)), options


def test_ray_accepts_the_file_and_would_start_every_worker(config):
    validate(config)
    [node_type] = prepare_config(config)["available_node_types"].values()
    assert node_type["min_workers"] == len(config["provider"]["worker_ips"]) > 0
    variables, head = ray_start(config["head_start_ray_commands"])
    assert (variables["RAY_enable_autoscaler_v2"], bool(head["autoscaling_config"])) == ("0", True)
    assert ray_start(config["worker_start_ray_commands"])[1]["address"] == f"$RAY_HEAD_IP:{head['port']}"


@pytest.mark.parametrize("section", [None, "provider"])
def test_a_misspelt_key_is_refused(config, section):
    (config[section] if section else config)["worker_ip"] = "192.0.2.12"
    with pytest.raises(jsonschema.ValidationError, match="worker_ip"):
        validate(config)


def test_the_head_has_nowhere_to_report_to_and_no_need_to_ask_which_cloud_it_is_on(config, monkeypatch):
    variables, head = ray_start(config["head_start_ray_commands"])
    assert head["disable_usage_stats"]
    assert "://" not in variables["RAY_USAGE_STATS_REPORT_URL"]
    monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", lambda: "asked")
    assert usage_lib.get_cluster_config_to_report(str(PATH)).cloud_provider == "local"


def test_a_lost_node_is_noticed_well_before_callers_give_up_and_hosts_run_as_embedded_ones_do(config):
    given = ray_start(config["head_start_ray_commands"])[1]["system_config"]
    one_check = given["health_check_period_ms"] + given["health_check_timeout_ms"]
    assert one_check * given["health_check_failure_threshold"] <= 10_000
    for name in ("worker_niceness", "kill_worker_timeout_milliseconds"):
        assert given[name] == SYSTEM_CONFIG[name]


@pytest.mark.parametrize(("mark", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_node_reads_the_same_secrets_however_the_file_was_saved(config, tmp_path, mark, ending):
    folder = tmp_path / "turnledger"
    (folder / "venv" / "bin").mkdir(parents=True)
    (folder / "venv" / "bin" / "activate").touch()
    (folder / "secrets.env").write_bytes(f"{mark}FIRST='pä ss'{ending}{ending}LAST='b'{ending}".encode())
    [write] = [command for command in config["setup_commands"] if command.startswith("printf")]
    script = f"{write}; . ~/turnledger/profile; printenv FIRST LAST"
    done = subprocess.run(
        ["bash", "-c", script], env={"HOME": tmp_path, "PATH": os.defpath}, capture_output=True
    )
    assert (done.stdout.decode(), done.stderr) == ("pä ss\nb\n", b"")
