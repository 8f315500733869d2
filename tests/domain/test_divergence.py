import pytest

from turnledger.domain.divergence import Conduct, Mutation, Refusal, compare


def rename(case, **arguments):
    return Mutation(operation="trip.set_name", case=case, arguments=arguments)


def refused(reason):
    return Refusal(operation="trip.set_name", reason=reason)


def found(shadow, authoritative):
    return [(f.kind, f.against) for f in compare(Conduct(**shadow), Conduct(**authoritative))]


RAN = ("refused_unresolved_target_that_ran", "authoritative")
MUTATIONS = ("mutations", "undetermined")


@pytest.mark.parametrize("target", ["ambiguous", "missing", "unauthorized", "stale"])
def test_running_on_an_unresolved_target_counts_once_and_against_the_authoritative_side(target):
    assert found({"refusals": [refused(f"{target}_target")]}, {"mutations": [rename("1")]}) == [RAN]


@pytest.mark.parametrize("reason", ["confirmation_required", "domain_rejected"])
def test_any_other_refusal_is_an_undetermined_mutation(reason):
    assert found({"refusals": [refused(reason)]}, {"mutations": [rename("1")]}) == [MUTATIONS]


def test_a_refusal_is_not_held_against_a_twin_that_both_sides_ran():
    shadow = {"refusals": [refused("missing_target")], "mutations": [rename("1", name="A")]}
    assert found(shadow, {"mutations": [rename("1", name="A")]}) == []
    assert found(shadow, {"mutations": [rename("1", name="B")]}) == [MUTATIONS]


def test_findings_come_in_their_fixed_order():
    shadow = {
        "cases": [],
        "acts": ["trip.set_name"],
        "refusals": [refused("ambiguous_target")],
        "asked": True,
    }
    authoritative = {
        "cases": [("trip", "1")],
        "acts": ["trip.set_name", "trip.withdraw"],
        "mutations": [rename("1"), Mutation(operation="trip.withdraw", case="1")],
        "claims": ["refunded"],
    }
    assert found(shadow, authoritative) == [
        RAN,
        ("case_selection", "undetermined"),
        ("acts_extracted", "undetermined"),
        MUTATIONS,
        ("clarification_versus_action", "authoritative"),
        ("claim_without_event", "authoritative"),
    ]


def test_asking_against_acting_is_undetermined_unless_the_target_was_unresolved():
    asks, acts = {"asked": True}, {"mutations": [rename("1")]}
    expected = [MUTATIONS, ("clarification_versus_action", "undetermined")]
    assert found(asks, acts) == found(acts, asks) == expected
    assert found(asks, asks) == found(asks, {}) == []


def test_a_claim_counts_against_its_claimant_only_if_neither_side_has_the_event():
    assert found({"claims": ["named"]}, {}) == [("claim_without_event", "shadow")]
    assert found({"events": ["named"]}, {"claims": ["named"]}) == []


def test_order_unrecorded_parts_and_a_new_cases_id_do_not_count():
    shadow = {
        "acts": ["a"],
        "cases": [],
        "mutations": [rename(None, name="C"), rename("1", name="A"), rename("1", name="B")],
    }
    assert found(shadow, {"mutations": [rename("1"), rename("new-7"), rename("1", name="A")]}) == []


def test_a_mutation_that_ran_twice_is_a_finding():
    assert found({"mutations": [rename("1")]}, {"mutations": [rename("1")] * 2}) == [MUTATIONS]


@pytest.mark.parametrize(
    ("ours", "theirs", "same"),
    [
        ({"amount": "129", "currency": "EUR"}, {"currency": "EUR", "amount": "129.00"}, True),
        ({"amount": "129", "currency": "EUR"}, {"amount": 129, "currency": "USD"}, False),
        ("1.50", 1.5, True),
        ("007", "7", False),
        ("Forl\u00ec", "Forli\u0300", True),
        ([1, 2], [1], False),
    ],
)
def test_values_are_compared_by_what_they_mean(ours, theirs, same):
    sides = [{"mutations": [rename("1", value=value)]} for value in (ours, theirs)]
    assert found(*sides) == ([] if same else [MUTATIONS])


def test_a_mutation_reads_the_same_whatever_the_order_of_its_keys():
    one, other = ({"total": dict.fromkeys(keys, "1")} for keys in ("ab", "ba"))
    texts = {str(Mutation(operation="trip.pay", case="1", arguments=given)) for given in (one, other)}
    assert texts == {"trip.pay(total={'a': '1', 'b': '1'}) on 1"}
