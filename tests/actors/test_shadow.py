import json
import subprocess
import sys
from pathlib import Path

import pytest

from examples import refund_desk
from turnledger import InvalidInput
from turnledger.actors.shadow import read_corpus

SAMPLE = Path(refund_desk.__file__).with_name("shadow.jsonl")
LINES = SAMPLE.read_text(encoding="utf-8").splitlines()


def shadow(*options):
    arguments = ["shadow", str(SAMPLE), "--app", "examples.refund_desk:app", *options]
    command = [sys.executable, "-m", "turnledger.cli", *arguments]
    return subprocess.run(command, cwd=SAMPLE.parents[2], capture_output=True, encoding="utf-8")


def test_the_sample_corpus_gives_its_findings_as_text_and_as_json():
    report = json.loads(shadow("--json").stdout)
    assert {turn["id"]: [f["kind"] for f in turn["findings"]] for turn in report["turns"]} == {
        "agrees": [],
        "agrees-in-italian": [],
        "guessed-the-order": [
            "refused_unresolved_target_that_ran",
            "case_selection",
            "clarification_versus_action",
        ],
        "misread-the-amount": ["mutations"],
        "claimed-too-much": ["claim_without_event"],
    }
    *findings, summary = shadow().stdout.splitlines()
    assert len(findings) == 5
    assert summary == "2 of 5 turns agree. Findings: authoritative 3, shadow 0, undetermined 2."


@pytest.mark.parametrize(
    "text",
    [
        "\r\n".join(LINES),
        "\ufeff" + "\n".join(LINES),
        "\n \n" + "\n\n".join(LINES) + "\n\n",
        "\n".join(json.dumps(json.loads(line), sort_keys=True, ensure_ascii=True) for line in LINES),
    ],
    ids=["crlf", "byte-order mark", "blank lines", "other key order and escaped accents"],
)
def test_a_corpus_reads_the_same_however_it_was_saved(text, tmp_path):
    (path := tmp_path / "turns.jsonl").write_bytes(text.encode())
    assert read_corpus(refund_desk.app, path) == read_corpus(refund_desk.app, SAMPLE)


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        (b'"agrees",', b'"agrees"', "Invalid JSON"),
        (b'"mutations"', b'"mutation"', "authoritative.mutation"),
        (b"09:00:00Z", b"09:00:00", "now: .*timezone"),
        (b'"workflow": "order"', b'"workflow": "orders"', "no workflow 'orders'"),
        (b"2030-01-05", b"05/01/2030", "valid Order: delivered"),
        (b'"arguments": {"amount"', b'"arguments": {"sum"', "no argument 'sum'"),
        (b'{"text"', b'{"click": {"card": "c", "option": "o"}, "text"', "click"),
        (b"Ada", b"Ad\xe0", "not UTF-8"),
    ],
)
def test_a_mistake_names_its_file_and_line(old, new, fault, tmp_path):
    line = LINES[0].encode()
    (path := tmp_path / "turns.jsonl").write_bytes(line + b"\r\n\r\n" + line.replace(old, new))
    with pytest.raises(InvalidInput, match=rf"turns\.jsonl, line 3: .*{fault}"):
        read_corpus(refund_desk.app, path)


def test_a_missing_or_empty_corpus_is_an_error_and_not_an_agreement(tmp_path):
    path = tmp_path / "turns.jsonl"
    with pytest.raises(InvalidInput, match="cannot be read"):
        read_corpus(refund_desk.app, path)
    path.write_text("\n")
    with pytest.raises(InvalidInput, match="holds no turns"):
        read_corpus(refund_desk.app, path)
