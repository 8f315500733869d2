import asyncio
from datetime import UTC, datetime

import pytest

from tests.domain.travel import Trip, act, app, codes, done
from turnledger import Act, Caller, Directory, Question, Refused, Understanding
from turnledger.domain.cases import Snapshot, search_words
from turnledger.domain.reduce import reduce
from turnledger.domain.scene import Scene
from turnledger.domain.turns import Turn, TurnInput


def noting(**target):
    return Act("trip.note", arguments={"text": "a"}, **target)


class Shelf:
    """Ada's trips, by id, in memory. It counts the cases that are read."""

    def __init__(self, names):
        self.names, self.reads = names, 0

    async def cases(self, keys):
        self.reads += len(keys)
        return [
            Snapshot(key, 1, "d", Trip(name=self.names[key.id]).model_dump_json().encode(), "ada")
            if key.id in self.names
            else Snapshot(key)
            for key in keys
        ]

    async def owned(self, workflow, name, limit, *, whole):
        wanted = search_words(name or "")
        labels = {id: search_words(label) for id, label in self.names.items()}
        return [id for id, has in labels.items() if (has == wanted if whole else {*wanted} <= {*has})][:limit]


def scene_of(world, application=app, **more):
    turn = Turn("t", "c", Caller("a", "ada"), TurnInput(), datetime(2031, 1, 1, tzinfo=UTC))
    return Scene(application, turn, world, **more)


@pytest.mark.parametrize("name", ["città di roma", "CITTA  DI ROMA!", "roma", "7", "#7", "Trip 7"])
async def test_a_case_is_found_by_its_label_or_its_id_as_people_write_them(desk, name):
    await desk.trip("7", name="Città di Roma")
    await desk.trip("8", name="Oslo")
    assert (await desk.do(noting(name=name))).receipts[0].case.id == "7"


async def test_another_users_case_reads_exactly_like_one_that_does_not_exist(desk):
    await desk.trip("9", owner="bob", name="Secret", status="asking")

    async def attempts(id, name):
        replies = [
            await desk.do(noting(case=id)),
            await desk.do(noting(name=name)),
            await desk.do(noting(name=id)),
            await desk.do(noting(), origin=("trip", id)),
            await desk.do(act("fly", id), noting(after=0)),
            await desk.do(questions=[Question(case=id), Question(topic="capabilities", name=name)]),
            await desk.do(questions=[Question(topic="query", query="trip.free_days", case=id)]),
        ]
        return [reply.blocks for reply in replies]

    assert await attempts("9", "Secret") == await attempts("0", "Nothing")
    assert (await desk.case("9")).revision == 1


async def test_recency_breaks_no_tie_but_the_screen_and_the_operations_own_guard_do(desk):
    await desk.trip("1", status="withdrawn")
    await desk.trip("2")
    await desk.do(noting(case="2"))
    assert (await desk.do(noting())).card.kind == "select_target"
    assert (await desk.do(noting(), origin=("trip", "1"))).receipts[0].case.id == "1"
    assert (await desk.do(act("withdraw", None))).card.case.id == "2"


async def test_an_id_that_is_also_another_cases_label_is_ambiguous(desk):
    await desk.trip("1", name="2")
    await desk.trip("2", name="Oslo")
    assert (await desk.do(noting(name="2"))).card.kind == "select_target"


async def test_a_token_picks_a_case_unless_it_has_a_twin_or_is_invented(desk):
    for id, name in [("1", "Rome"), ("2", "Rome"), ("3", "Oslo")]:
        await desk.trip(id, name=name)

    def picks(label):
        async def read(scene):
            token = next((case.token for case in await scene.cases_in_view() if case.label == label), "c0")
            return Understanding(acts=[noting(token=token)])

        return read

    assert done(await desk.hears(picks("Oslo"))) == ["noted a"]
    assert codes(await desk.hears(picks("Bari"))) == ["not_found"]
    twins = (await desk.hears(picks("Rome"))).card
    assert [button.label for button in twins.options] == ["Rome (1)", "Rome (2)", "None of these"]


async def test_more_than_eight_candidates_rejects_the_act(desk):
    await asyncio.gather(*(desk.trip(str(n), name=f"Rome {n}x") for n in range(8)))
    assert len((await desk.do(noting(name="Rome"))).card.options) == 9
    await desk.trip("8", name="Rome 8x")
    reply = await desk.do(noting(name="Rome"))
    assert (codes(reply), reply.card) == (["too_many_matches"], None)


async def test_a_bare_name_then_resumes_the_act_that_was_asked_for_last(desk, redeploy):
    await asyncio.gather(*(desk.trip(str(n), name=f"Rome {n}x") for n in range(9)))
    chat = (await redeploy(interpreter=None)).chat
    await chat.send("note first")
    assert codes(await chat.send("note second")) == ["too_many_matches", "request_dropped"]
    assert "unreadable" in codes(await chat.send("Bari"))
    assert codes(await chat.send("Rome")) == ["too_many_matches"]
    reply = await chat.send("Rome 3x, please")
    assert (done(reply), reply.receipts[0].case.id) == (["noted second"], "3")
    assert "unreadable" in codes(await chat.send("Rome 4x"))


async def test_five_thousand_cases_cost_no_more_reads_than_five():
    reads = []
    for count in (5, 5000):
        shelf = Shelf({str(n): f"Tour n{n}" for n in range(count)})
        plan, _ = await reduce(scene_of(shelf), Understanding(acts=[noting(name=f"n{count - 1}")]))
        assert plan.results[0].case.id == str(count - 1)
        reads.append(shelf.reads)
    assert reads[0] == reads[1]
    plan, _ = await reduce(scene_of(shelf), Understanding(acts=[noting(), noting(name="Tour")]))
    assert [result.code for result in plan.results] == ["too_many_matches"] * 2
    assert len(await scene_of(shelf).cases_in_view()) <= app.limits.cases_in_view


async def test_a_cut_list_never_makes_a_directorys_one_match_look_unique():
    class OneMore(Directory):
        async def find(self, caller, workflow, name, limit):
            return ["19"]

    shelf = Shelf({str(n): f"Rome n{n}" for n in range(20)})
    plan, commands = await reduce(
        scene_of(shelf, app.but(directory=OneMore())), Understanding(acts=[noting(name="Rome")])
    )
    assert (plan.results[0].code, commands) == ("too_many_matches", [])


class Team(Directory):
    fault = None

    async def allows(self, caller, case):
        if self.fault:
            raise self.fault
        return case.state.name != "Private"

    async def find(self, caller, workflow, name, limit):
        return ["1", "2"]


async def test_a_directory_widens_access_only_to_what_it_allows(desk, redeploy):
    await desk.trip("1", owner="bob", name="Shared")
    await desk.trip("2", owner="bob", name="Private")
    team = await redeploy(directory=Team())
    assert (await team.do(noting())).receipts[0].case.id == "1"
    assert codes(await team.do(noting(case="2"))) == ["not_found"]


@pytest.mark.parametrize(
    ("fault", "code"), [(KeyError(), "source_unavailable"), (Refused("No."), "not_found")]
)
async def test_nothing_runs_while_the_directory_cannot_say_yes(desk, redeploy, fault, code):
    await desk.trip()
    directory = Team()
    team = await redeploy(directory=directory)
    card = (await team.do(act("withdraw"))).card
    directory.fault = fault
    for reply in (await team.do(noting(case="1")), await team.chat.click(card, "confirm")):
        assert code in codes(reply)
        assert "turn_failed" not in codes(reply)
    assert (await desk.case()).revision == 1


@pytest.mark.parametrize("fault", [None, KeyError()])
async def test_what_a_turn_saw_decides_the_same_plan_again_without_its_directory(fault):
    directory, shelf = Team(), Shelf({"1": "Rome", "2": "Private"})
    directory.fault = fault
    read = Understanding(acts=[noting(), act("withdraw"), noting(case="2")])
    plan, commands = await reduce(scene_of(shelf, app.but(directory=directory)), read)
    again, same = await reduce(scene_of(shelf, replay=plan.seen), read)
    assert (again.hash, same) == (plan.hash, commands)
    assert plan.results[2].code == ("source_unavailable" if fault else "not_found")
