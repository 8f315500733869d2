from datetime import date, datetime, time
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnledger.language.date_parts import DateParts, TimeParts, date_from, datetime_from, time_from
from turnledger.language.unclear import Unclear

ROME = ZoneInfo("Europe/Rome")
NOW = datetime(2026, 2, 11, 9, 30, tzinfo=ROME)  # a Wednesday


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ({"day": 14}, date(2028, 6, 14)),
        ({"day": 2, "month": 7}, date(2028, 7, 2)),
        ({"month": 7}, date(2028, 7, 10)),
        ({"year": 2029}, date(2029, 6, 10)),
        ({"numeric": "25/12"}, date(2028, 12, 25)),
        ({"offset_days": 1}, date(2026, 2, 12)),
        ({"day": 5, "which": "next", "period": "month"}, date(2026, 3, 5)),
    ],
)
def test_a_correction_inherits_only_what_it_leaves_unsaid(said, expected):
    assert date_from(DateParts(**said), now=NOW, locale=None, earlier=date(2028, 6, 10)) == expected


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ({}, "unreadable"),
        ({"numeric": "tomorrow"}, "unreadable"),
        ({"day": 3, "month": 4, "offset_days": 1}, "unreadable"),
        ({"numeric": "03/04"}, "ambiguous"),
        ({"numeric": "25/12", "day": 3, "month": 4}, "nonexistent"),
        ({"month": 3}, "ambiguous"),
        ({"which": "next", "period": "week"}, "ambiguous"),
        ({"offset_days": 1, "weekday": "monday"}, "ambiguous"),
        ({"day": 30, "month": 2}, "nonexistent"),
        ({"offset_years": 10**30}, "nonexistent"),
    ],
)
def test_parts_that_settle_no_date_are_asked(said, reason):
    with pytest.raises(Unclear) as caught:
        date_from(DateParts(**said), now=NOW, locale=None)
    assert caught.value.reason == reason


def test_an_hour_with_no_half_of_the_day_offers_both():
    assert time_from(TimeParts(hour=7, minute=-10, meridiem="pm")) == time(18, 50)
    with pytest.raises(Unclear) as caught:
        time_from(TimeParts(hour=7))
    assert caught.value.candidates == (time(7), time(19))


def test_a_corrected_moment_keeps_the_day_or_time_left_unsaid():
    earlier = datetime(2026, 3, 12, 15, tzinfo=ROME)
    context = {"now": NOW, "locale": None, "earlier": earlier}
    assert datetime_from(DateParts(), TimeParts(hour=17), **context) == earlier.replace(hour=17)
    assert datetime_from(DateParts(day=30), TimeParts(), **context) == earlier.replace(day=30)


@pytest.mark.parametrize("model", [DateParts, TimeParts])
def test_the_schema_is_flat_and_closed_and_every_part_may_be_null(model):
    schema = model.model_json_schema()
    assert "$defs" not in schema
    assert schema["additionalProperties"] is False
    assert model.model_validate(dict.fromkeys(schema["properties"])) == model()


def any_parts(model):
    fields = {name: st.from_type(field.annotation) for name, field in model.model_fields.items()}
    return st.fixed_dictionaries({}, optional=fields).map(model.model_validate)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(any_parts(DateParts), any_parts(TimeParts), st.none() | st.just(NOW))
def test_any_valid_answer_of_a_model_gives_a_moment_or_a_question(day, clock, earlier):
    try:
        assert datetime_from(day, clock, now=NOW, locale="it", earlier=earlier).tzinfo is ROME
    except Unclear as error:
        assert all(isinstance(each, datetime) for each in error.candidates)
