"""Scripts a model's reading of a message by its phrases, so that no test counts words or knows a token."""

from datetime import UTC, datetime
from itertools import count

from turnledger.language.assistant import with_model
from turnledger.testing.scripted_model import ScriptedModel

NOW = datetime(2027, 1, 13, 9, tzinfo=UTC)  # A Wednesday.
PASSES = {
    "problem": "",
    "claims_supported": True,
    "ask_respected": True,
    "agrees_with_card": True,
    "nothing_omitted": True,
}
_BLANK = {
    "request": dict.fromkeys(["case", "offer", "continues", "corrects", "after", "only_if"]),
    "question": dict.fromkeys(["workflow", "case", "query", "operation", "subject"])
    | {"topic": "record_state", "basis": "committed_state_after_turn"},
    "cancel": {"request": None, "waiting": None},
    "unclear": {"case": None},
}


def unit(kind, text, **fields):
    """`case` is the start of a label, and `name` the user's words for a case that is not listed."""
    return {"kind": kind, "text": text, **_BLANK.get(kind, {}), **fields}


def request(text, operation, values=None, **fields):
    """`values` is what `extract` says. A plain string stands for a quote."""
    return unit("request", text, operation=operation, values=values or {}, **fields)


def quoted(value):
    return {"words": value} if isinstance(value, str) else value


def reading(units, asked):
    found, last, ids = [], 0, count(1)
    for one in units:
        fields = {name: value for name, value in one.items() if name not in ("text", "values")}
        if fields.get("case"):
            cases = asked.input["cases"]
            fields["case"] = next(case["case"] for case in cases if case["label"].startswith(one["case"]))
        if "name" in fields:
            fields["case"] = quoted(fields.pop("name"))
        if one["kind"] == "request":
            fields["id"] = next(ids)
        found.append({"first": last + 1, "last": (last := last + len(one["text"].split())), **fields})
    return {"units": found}


def extraction(units, asked):
    values = next(one["values"] for one in units if one["text"] == asked.input["request"])
    return {name: quoted(values.get(name)) for name in asked.schema["properties"]}


def verdicts(asked, missed=(), **changes):
    """Confirms everything, but for changes such as `a1="wrong_record"` or `amount="different"`."""
    found = {"missed": list(missed)}
    for token, act in asked.input["acts"].items():
        found[token] = {"act": changes.get(token, "confirmed")}
        if "arguments" in act:
            found[token]["arguments"] = {name: changes.get(name, "stated") for name in act["arguments"]}
    return found


class Script:
    """Answers every task as a good model would for the current `units`, unless `tasks` says otherwise."""

    def __init__(self, *units, **tasks):
        self.units, self.tasks = units, tasks

    def __call__(self, asked):
        if asked.task in self.tasks:
            answer = self.tasks[asked.task]
            answer = answer.pop(0) if isinstance(answer, list) else answer
            if answer is not None:
                return answer(asked) if callable(answer) else answer
        match asked.task:
            case "read":
                return reading(self.units, asked)
            case "extract":
                return extraction(self.units, asked)
            case "verify":
                return verdicts(asked)
            case "cross_check":
                return {"findings": []}
            case "acknowledge":
                return {"text": "Here you are.", "receipts": []}
            case "answer":
                return {"text": f"In short: {asked.input['plain_answer']}"}
            case "review":
                return dict.fromkeys(asked.input["texts"], PASSES)
        raise AssertionError(f"No answer for {asked.task}")


class Talk:
    """A conversation in which each message comes with its reading."""

    def __init__(self, app, **options):
        self.script, self.effort = Script(), options.pop("effort", "medium")
        self.model = ScriptedModel(self.script)
        self.app = with_model(
            app.but(clock=lambda: NOW), options.pop("models", None) or self.model, **options
        )

    async def start(self, run_app):
        self.client = await run_app(self.app)
        self.chat = await self.client.conversation(account="acme", user="ada")
        return self

    async def say(self, *units, parts=None, **tasks):
        self.script.units, self.script.tasks = units, tasks
        self.model.requests.clear()
        parts = {"effort": self.effort} | (parts or {})
        return await self.chat.send(" ".join(one["text"] for one in units), **parts)

    @property
    def tasks(self):
        return [asked.task for asked in self.model.requests]

    def inputs(self, task):
        return [asked.input for asked in self.model.requests if asked.task == task]

    async def state(self, case, workflow="trip"):
        return (await self.client.load_case(self.app.workflow(workflow), case, account="acme")).state


def codes(reply):
    return [notice.code for notice in reply.notices]


def events(reply):
    return [receipt.event for receipt in reply.receipts]


def prose(reply):
    return [block.text for block in reply.blocks if block.type == "transition"]
