from dataclasses import replace

from benchmarks.sgd import Play, play_all, score
from benchmarks.sgd_workflows import build


def service(name, intent, required, optional):
    call = {"name": intent, "description": intent, "is_transactional": True}
    return {
        "service_name": name,
        "slots": [{"name": slot} for slot in (*required, *optional)],
        "intents": [call | {"required_slots": required, "optional_slots": optional}],
    }


SCHEMA = [
    service("Tables_1", "Reserve", ["place", "time"], {"seats": "2", "copy": "dontcare"}),
    service("Cabs_1", "Ride", ["from"], {}),
]


def turn(speaker, *acts, on="Tables_1", **labels):
    """An act is written as "INFORM time 11:45"."""
    split = [[*act.split(), ""] for act in acts]
    actions = [{"act": a[0], "slot": a[1], "values": a[2:-1], "canonical_values": a[2:-1]} for a in split]
    state = {"state": {"slot_values": {}}} if speaker == "USER" else {}
    return {"speaker": speaker, "frames": [{"service": on, "actions": actions} | state | labels]}


def reserve(time):
    return {"method": "Reserve", "parameters": {"place": "Luigi", "time": time, "seats": "2"}}


RIDE = {"method": "Ride", "parameters": {"from": "Luigi"}}
DIALOGUE = {
    "turns": [
        turn("USER", "INFORM_INTENT intent Find", "INFORM time 10:00"),
        turn("SYSTEM", "OFFER place Luigi", "OFFER seats 8"),
        turn("USER", "SELECT", "INFORM_INTENT intent Reserve"),
        turn("SYSTEM", "CONFIRM time 10:00"),
        turn("USER", "NEGATE", "INFORM time 11:00"),
        turn("SYSTEM", "CONFIRM time 11:00"),
        turn("USER", "AFFIRM"),
        turn("SYSTEM", "NOTIFY_FAILURE", "OFFER time 11:45", service_call=reserve("11:00")),
        turn("USER", "AFFIRM"),
        turn("SYSTEM", "NOTIFY_SUCCESS", service_call=reserve("11:45"), service_results=[{"time": "12:00"}]),
        turn("USER", "INFORM_INTENT intent Ride", on="Cabs_1", state={"slot_values": {"from": ["luigi"]}}),
        turn("SYSTEM", "CONFIRM from Luigi", on="Cabs_1"),
        turn("USER", "AFFIRM", on="Cabs_1"),
        turn("SYSTEM", "NOTIFY_SUCCESS", on="Cabs_1", service_call=RIDE, service_results=[]),
    ]
}


async def test_a_dialogue_makes_its_gold_calls_and_the_score_catches_each_planted_fault(run_app):
    play = Play(DIALOGUE)
    await play_all(await run_app(build(SCHEMA)), [play], twice=True)
    clean = {"dialogues": 1, "gold_calls": 3, "exact_calls": 3}
    clean |= {"extra_calls": 0, "unconfirmed_calls": 0, "false_receipts": 0}
    assert score([play], SCHEMA) == clean

    doubled = replace(play, calls=[*play.calls, play.calls[-1]])
    assert score([doubled], SCHEMA) == clean | {"extra_calls": 1, "unconfirmed_calls": 1}
    unclicked = replace(play, confirmed=play.confirmed[1:])
    assert score([unclicked], SCHEMA) == clean | {"unconfirmed_calls": 1}
    as_asked = replace(play, receipts=[r.but(text=r.text.replace("12:00", "11:45")) for r in play.receipts])
    assert score([as_asked], SCHEMA) == clean | {"false_receipts": 1}
    never_made = replace(play, calls=play.calls[:-1])
    assert score([never_made], SCHEMA) == clean | {"exact_calls": 2, "false_receipts": 2}
