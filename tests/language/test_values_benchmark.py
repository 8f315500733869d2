import json
import sys

from benchmarks.values import main


def entry(text, kind, label):
    value = {"FutureResolution": {kind: label}, "PastResolution": {kind: label}}
    return {
        "Context": {"ReferenceDateTime": "2026-02-11T00:00:00"},
        "Results": [{"Text": text, "Type": kind, "Value": value}],
    }


def test_right_asked_and_wrong_are_counted_apart(tmp_path, monkeypatch, capsys):
    entries = [
        entry("tomorrow", "date", "2026-02-12"),
        entry("6 pm", "time", "18:00:00"),
        entry("6", "time", "06:00:00"),
        entry("today", "date", "0001-01-01"),
    ]
    path = tmp_path / "cases.json"
    path.write_text(json.dumps(entries), encoding="utf-8-sig")
    monkeypatch.setattr(sys, "argv", ["values.py", str(path)])
    main()
    last = capsys.readouterr().out.splitlines()[-1]
    assert json.loads(last) == {"cases": 4, "right": 2, "asked": 1, "wrong": 1}
