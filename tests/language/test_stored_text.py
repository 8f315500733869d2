"""A model sees no record id, unless the user typed it or it is part of a label."""

import re
from typing import Annotated

import pytest
from pydantic import BaseModel

from tests.domain.test_resolve import scene_of
from tests.language.planner import LOW
from tests.language.scripts import PASSES, Talk, codes, events, prose, request, unit
from turnledger import Act, App, Claim, Context, Event, Further, Refused, Risk, Row, Workflow
from turnledger.domain.cases import Snapshot
from turnledger.domain.turns import Click
from turnledger.domain.values import CaseKey
from turnledger.language.prompting import Prompts
from turnledger.language.stored_text import StoredText

OPAQUE = ["par-7f3a", "par-9c1e", "van-5b2d", "van-0e44", "dep-66aa"]
PLAIN = ["7381", "7318", "7402", "7555", "7666"]


class Parcel(BaseModel):
    content: str
    depot_id: str
    van_id: str | None = None
    weight: int = 0


class Van(BaseModel):
    name: str


class Told(Event, name="told"):
    text: str

    def receipt(self):
        return self.text


parcels = Workflow("parcel", Parcel)
vans = Workflow("van", Van, label=lambda van: van.name)


@parcels.operation(risk=LOW, claim=Claim.FREE_EXPLANATION)
def weigh(parcel: Parcel, weight: int, context: Context) -> Told:
    if weight > 50:
        raise Refused(f"Parcel #{context.case_id} is too heavy.", argument="weight")
    parcel.weight = weight
    return Told(text=f"Parcel {context.case_id} weighs {weight} kg.")


@parcels.operation(risk=Risk.DESTRUCTIVE)
def load(parcel: Parcel, van_id: str, van: Annotated[Van, Further(vans, "van_id")]) -> Told:
    parcel.van_id = van_id
    return Told(text="Loaded.")


@parcels.operation(risk=LOW)
def store(parcel: Parcel, depot_id: str, shelf: int) -> Told:
    return Told(text="Stored.")


@parcels.query(offers="store")
def depots(parcel: Parcel) -> list[Row]:
    return [Row(f"North ({parcel.depot_id})", {"depot_id": parcel.depot_id})]


async def depot(run_app, ids):
    talk = await Talk(App(parcels, vans), step_prose=True).start(run_app)
    states = [Parcel(content=content, depot_id=ids[4]) for content in ("Kettle", "Lamp")]
    for id, state in zip(ids, [*states, Van(name="Blue"), Van(name="Blue")], strict=False):
        await talk.client.create_case(type(state).__name__.lower(), id, state, account="acme", owner="ada")
    return talk


@pytest.mark.parametrize("ids", [OPAQUE, PLAIN])
async def test_no_prompt_of_any_task_holds_an_id(run_app, ids):
    talk, sent, replies = await depot(run_app, ids), [], []
    always = {"step": {"text": "Reading"}, "respects": lambda a: dict.fromkeys(a.input["acts"], "leaves")}

    async def say(*units, parts=None, **tasks):
        reply = await talk.say(*units, parts={"effort": "high"} | (parts or {}), **always | tasks)
        sent.extend(talk.model.requests)
        replies.append(reply.as_text())
        return reply

    keep = unit("constraint", "and keep the rest", constraint="keep_unchanged")
    which = (await say(request("It is 5 kg", "parcel.weigh", {"weight": "5"}))).card
    assert events(await say(keep, parts={"click": Click(card=which.id, option="1")})) == ["told"]
    heavy = request("No, 70", "parcel.weigh", {"weight": "70"}, case="parcel")
    assert codes(await say(heavy)) == ["refused"]
    await say(unit("question", "Which van?", workflow="van"), unit("question", "Show it", case="parcel"))
    await say(unit("question", "Depots?", topic="query", query="parcel.depots", case="parcel"))
    assert (await say(request("That one", "parcel.store", offer="o1"), keep)).ask.argument == "shelf"
    blue = request("Load it on Blue", "parcel.load", {"van_id": {"words": "Blue", "choice": "v1"}})
    card = (await say(blue | {"case": "parcel"})).card
    form = {"acts": [Act("parcel.store", ids[1], {"depot_id": ids[4], "shelf": 1})]}
    await say(
        keep, parts=form, review=lambda a: dict.fromkeys(a.input["texts"], PASSES | {"ask_respected": False})
    )
    await say(keep, parts={"click": Click(card=card.id, option="confirm")})

    assert {asked.task for asked in sent} == Prompts.load().texts.keys() - {"common", "repair"}
    assert all(id in "".join(replies) for id in ids)
    for asked in sent:
        words = re.findall(r"[\w-]+", asked.instructions + asked.message + asked.schema_json)
        assert not {*ids} & {*words}, asked.message


async def test_an_id_that_the_user_typed_is_shown_and_resolves_by_token_or_by_name(run_app):
    talk = await depot(run_app, PLAIN)
    for target, id in [({"case": "parcel 7318"}, "7318"), ({"name": "#7381"}, "7381")]:
        reply = await talk.say(request(f"#{id} is 5 kg", "parcel.weigh", {"weight": "5"}, **target), step="")
        assert reply.receipts[0].case.id == id
        assert talk.inputs("acknowledge")[0]["done"][0]["text"] == f"Parcel {id} weighs 5 kg."


async def test_the_user_reads_the_id_where_a_model_wrote_its_blank(run_app):
    talk = await depot(run_app, OPAQUE)
    asked = unit("question", "What is in it?", case="parcel", subject="content")
    [found] = (await talk.say(asked)).answers
    assert talk.inputs("answer")[0]["plain_answer"].startswith("parcel {id1}: ")
    assert found.text.startswith(f"In short: parcel {found.case.id}: ")
    invented = {"text": "See {id9}.", "receipts": []}
    assert prose(await talk.say(unit("chitchat", "Hello"), acknowledge=invented)) == []


def test_ids_are_found_in_any_list_and_the_text_comes_back_as_it_was():
    scene = scene_of(None, App(parcels, vans))
    scene.snapshots = {
        key: Snapshot(key) for key in (CaseKey("parcel", id) for id in ("a-1", "a-12", "12345"))
    }
    stored, text = StoredText(scene, [], []), "a-1,a-12,3 for €12345.50 as {id1} (12345)"
    assert stored.shown(text) == "{id1},{id2},3 for €12345.50 as {id3} ({id4})"
    assert stored.restore(stored.shown(text)) == text


async def test_a_quantity_that_equals_an_id_stays_a_quantity(run_app):
    talk = await depot(run_app, ["5", "6", "7", "8", "9"])
    await talk.chat.send(acts=[Act("parcel.weigh", "5", {"weight": 5})])
    await talk.say(unit("question", "How heavy?", case="parcel", subject="weight"))
    assert talk.inputs("answer")[0]["plain_answer"] == "parcel {id1}: weight: 5."
