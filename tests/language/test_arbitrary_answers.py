"""Whatever a model answers within its schema, the rules hold."""

import logging
from collections import Counter
from random import Random

from tests.language.planner import FOREIGN, app, planning, trips
from tests.language.scripts import codes
from turnledger.testing.scripted_model import ScriptedModel

WORDS = ["Rome", "Oslo", "Lima", FOREIGN, "€40", "€4000", "two", "tomorrow", "03/04", "yes", "Aisle", "'; --"]


class Arbitrary:
    """It leans to answers that pass the checks, or few would ever reach the reducer."""

    def __init__(self, seed):
        self.random = Random(seed)

    def __call__(self, asked):
        answer = self.value(asked.schema, asked.schema.get("$defs", {}))
        if asked.task == "read" and self.random.random() < 0.95:
            definitions = asked.schema["$defs"]
            request = self.value(definitions["request"], definitions)
            units = [request, *answer["units"]][: len(WORDS)]
            for number, unit in enumerate(units, 1):
                unit |= {"first": number, "last": number if number < len(units) else len(WORDS)}
            for number, unit in enumerate((unit for unit in units if unit["kind"] == "request"), 1):
                unit["id"] = number
            return {"units": units}
        return answer

    def value(self, schema, definitions, name=""):
        random = self.random
        if "$ref" in schema:
            return self.value(definitions[schema["$ref"].rpartition("/")[2]], definitions, name)
        if "anyOf" in schema:
            if {"type": "null"} in schema["anyOf"] and random.random() < (0.85 if name in RARE else 0):
                return None
            return self.value(
                random.choice(schema["anyOf"][: random.choice([1, 1, 1, 99])]), definitions, name
            )
        if choices := schema.get("enum") or ("const" in schema and [schema["const"]]):
            return choices[0] if choices[0] in AGREES and random.random() < 0.85 else random.choice(choices)
        match schema["type"]:
            case "object":
                return {key: self.value(part, definitions, key) for key, part in schema["properties"].items()}
            case "array":
                return [
                    self.value(schema["items"], definitions) for _ in range(random.choice([0, 0, 0, 1, 2]))
                ]
            case "string":
                return random.choice(WORDS)
            case "integer":
                return random.randint(-1, 3)
            case "boolean":
                return random.random() < 0.9
        return None


RARE = {"offer", "continues", "corrects", "after", "only_if", "subject", "numeric", "year"}
AGREES = {"confirmed", "stated"}


async def test_no_answer_confirms_a_risk_reaches_a_foreign_case_or_makes_a_receipt(run_app, sql, caplog):
    talk, seen = await planning(run_app, models=ScriptedModel(Arbitrary(5))), Counter()
    receipts = set()
    for number in range(60):
        reply = await talk.chat.send(" ".join(WORDS), effort=("low", "medium")[number % 2])
        receipts |= {event for receipt in reply.receipts for event in receipt.event_ids}
        seen.update([*codes(reply), *(card.kind for card in reply.cards)])
    committed = sql("select header->>'operation' from turnledger.commands where status = 'committed'")
    ran = [app.operations[key] for (key,) in committed if not key.endswith("._create")]
    assert all(operation.policy.risk.is_low and operation.via == "user" for operation in ran)
    journal = b"".join(state for (state,) in sql("select state from turnledger.events")).decode()
    assert all(event in journal for event in receipts)
    assert len(receipts) == len(ran)
    assert (await talk.client.load_case(trips, FOREIGN, account="acme")).revision == 1
    faults = [record.getMessage() for record in caplog.records if record.levelno >= logging.ERROR]
    assert [fault for fault in faults if "break_down" not in fault] == []
    # The answers did get far enough to matter.
    assert len(receipts) >= 5
    assert min(seen[code] for code in ("confirm_command", "not_found", "not_understood")) >= 1
