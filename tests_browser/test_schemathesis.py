import subprocess

import httpx
import pytest

from tests.api.gateway.site import blocks

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_document(desk, tmp_path):
    headers = {"Authorization": f"Bearer {desk.token}"}
    with httpx.Client(base_url=f"{desk.url}/v1", headers=headers, timeout=60) as http:
        conversation = http.post("/conversations").json()["id"]
        turns = f"/conversations/{conversation}/turns"
        [card] = blocks(http.post(turns, json={"text": "refund 13"}).json(), "card")
        turn = http.post(turns, json={"click": {"card": card["id"], "option": "confirm"}}).json()["turn_id"]
        [send] = http.get("/sends").json()["items"]
    # With invented ids alone, nearly every request would end at a 404.
    real = {
        "take_turn": {"id": conversation},
        "list_turns": {"id": conversation},
        "settle_send": {"send": send["id"]},
        "explain_turn": {"id": turn},
        "case_timeline": {"workflow": "order", "id": "381"},
    }
    (tmp_path / "real.toml").write_text(
        "".join(
            f'[[operations]]\ninclude-operation-id = "{operation}"\n[operations.parameters]\n'
            + "".join(f'"path.{name}" = "{value}"\n' for name, value in ids.items())
            for operation, ids in real.items()
        )
    )
    (tmp_path / "invented.toml").write_text("")
    for ids in ("real", "invented"):
        command = ["schemathesis", "--config-file", f"{ids}.toml", "run", f"{desk.url}/openapi.json"]
        command += ["--header", f"Authorization: Bearer {desk.token}", "--checks", CHECKS]
        command += ["--phases", "coverage,fuzzing", "--max-examples", "40", "--seed", "1"]
        # A feed that opens does not end.
        command += ["--exclude-operation-id", "follow_turns"]
        done = subprocess.run(
            command, cwd=tmp_path, env=desk.environment, capture_output=True, text=True, timeout=600
        )
        print(done.stdout)
        if done.returncode:
            pytest.fail(done.stderr)
