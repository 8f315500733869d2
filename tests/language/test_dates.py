from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnledger.language.dates import read_date, read_datetime, read_time
from turnledger.language.unclear import Unclear

ROME = ZoneInfo("Europe/Rome")
NOW = datetime(2026, 2, 11, 9, 30, tzinfo=ROME)  # a Wednesday


def unclear(read, text, **options):
    with pytest.raises(Unclear) as caught:
        read(text, **options)
    return caught.value


@pytest.mark.parametrize(
    ("text", "locale", "expected"),
    [
        ("2026-04-03", None, "2026-04-03"),
        ("2026-04-03", "it_IT", "2026-04-03"),
        ("03/04", "en-US", "2026-03-04"),
        ("03/04", "en-GB", "2026-04-03"),
        ("03/04", "it", "2026-04-03"),
        ("03/04", "it_IT.UTF-8", "2026-04-03"),
        ("25/12/2026", "en-US", "2026-12-25"),
        ("5.5.2026", None, "2026-05-05"),
        ("3/4/27", "it", "2027-04-03"),
        ("Friday 03/04", None, "2026-04-03"),
        ("  12\u00a0MARCH. ", "en", "2026-03-12"),
        ("on the twenty-third of April", "en", "2026-04-23"),
        ("Thu, Mar 12th, 2026", "en", "2026-03-12"),
        ("4 July 85", "en", "1985-07-04"),
        ("5 January", "en", "2027-01-05"),
        ("29 February", "en", "2028-02-29"),
        ("the 20th", "en", "2026-02-20"),
        ("Monday 9 February", "en", "2026-02-09"),
        ("in 1 month and 2 days", "en", "2026-03-13"),
        ("the 3rd of next month", "en", "2026-03-03"),
        ("12 March next year", "en", "2027-03-12"),
        ("today", None, "2026-02-11"),
        ("friday", "en", "2026-02-13"),
        ("this friday", "en", "2026-02-13"),
        ("next monday", "en", "2026-02-16"),
        ("last friday", "en", "2026-02-06"),
        ("thursday of next week", "en", "2026-02-19"),
        ("in a month", "en", "2026-03-11"),
        ("a week from today", "en", "2026-02-18"),
        ("3 days from yesterday", "en", "2026-02-13"),
        ("the day before 1 March", "en", "2026-02-28"),
        ("12 marzo", None, "2026-03-12"),
        ("12 March", "it", "2026-03-12"),
        ("l\u20198 marzo 2027", "it", "2027-03-08"),
        ("il primo maggio", "it", "2026-05-01"),
        ("1º maggio", "it", "2026-05-01"),
        ("dopodomani", "it", "2026-02-13"),
        ("l'altro ieri", "it", "2026-02-09"),
        ("lunedì prossimo", "it", "2026-02-16"),
        ("lo scorso venerdi'", "it", "2026-02-06"),
        ("venerdì della prossima settimana", "it", "2026-02-20"),
        ("fra una settimana", "it", "2026-02-18"),
        ("mar 17", "it", "2026-02-17"),
        ("12. März", "de-DE", "2026-03-12"),
    ],
)
def test_words_that_settle_a_date_are_read(text, locale, expected):
    assert read_date(text, now=NOW, locale=locale) == date.fromisoformat(expected)


@pytest.mark.parametrize(
    ("text", "locale", "candidates"),
    [
        ("03/04", None, ["2026-03-04", "2026-04-03"]),
        ("03/04", "en", ["2026-03-04", "2026-04-03"]),
        ("03/04", "no such locale", ["2026-03-04", "2026-04-03"]),
        ("next friday", "en", ["2026-02-13", "2026-02-20"]),
        ("last monday", "en", ["2026-02-02", "2026-02-09"]),
        ("wednesday", "en", ["2026-02-11", "2026-02-18"]),
        ("2 February", "en", ["2026-02-02", "2027-02-02"]),
        ("the 3rd", "en", ["2026-02-03", "2026-03-03"]),
        ("1 May 45", "en", ["1945-05-01", "2045-05-01"]),
        ("Monday 12 March 2026", "en", ["2026-03-12"]),
        ("Thursday 13 March", "en", ["2026-03-13"]),
        ("2 days after next friday", "en", ["2026-02-15", "2026-02-22"]),
        ("next week", "en", []),
        ("il mese prossimo", "it", []),
    ],
)
def test_an_ambiguous_date_is_asked_with_its_candidates(text, locale, candidates):
    error = unclear(read_date, text, now=NOW, locale=locale)
    assert (error.reason, [str(each) for each in error.candidates]) == ("ambiguous", candidates)


@pytest.mark.parametrize("text", ["31 April", "2026-02-29", "13/13/2026", "in 99999999999 days", "0 May"])
def test_a_date_off_the_calendar_is_nonexistent(text):
    assert unclear(read_date, text, now=NOW, locale="en").reason == "nonexistent"


@pytest.mark.parametrize(
    "text",
    [
        *("", "soon", "March", "March 2026", "2026", "03/2026", "after 3 May", "before friday"),
        *("not tomorrow", "May 12-15", "12-15 May", "3 and 4 May", "-3 days", "in 1.5 days", "3 weeks"),
        *("second friday", "due March", "tomorrow at 5", "May 12 and 15", "today" + " " * 200),
        *("12 May at 15", "friday at 13", "at 15", "friday and tomorrow", "friday and 13"),
    ],
)
def test_words_that_are_not_one_whole_date_are_never_guessed(text):
    assert unclear(read_date, text, now=NOW, locale="en").reason == "unreadable"


@pytest.mark.parametrize(
    ("text", "locale"),
    [
        ("due March", None),
        ("a May", "en"),
        ("après 3 mai", "fr"),
        ("12 März um 15", "de"),
        ("dopo il 3", "it"),
    ],
)
def test_no_word_is_dropped_or_taken_from_another_language(text, locale):
    assert unclear(read_date, text, now=NOW, locale=locale).reason == "unreadable"


@pytest.mark.parametrize(
    ("text", "locale", "expected"),
    [
        ("18:45", None, "18:45"),
        ("06:15", "en-US", "06:15"),
        ("10:30", "it", "10:30"),
        ("6:15 P.M.", "en", "18:15"),
        ("12 am", "en", "00:00"),
        ("615pm", "en", "18:15"),
        ("six oh five pm", "en", "18:05"),
        ("a quarter to one in the afternoon", "en", "12:45"),
        ("ten past midnight", "en", "00:10"),
        ("2 at night", "en", "02:00"),
        ("alle 15.30", "it", "15:30"),
        ("alle sette e mezza di sera", "it", "19:30"),
        ("le nove meno un quarto del mattino", "it", "08:45"),
        ("all'una di notte", "it", "01:00"),
        ("twelve o'clock noon", "en", "12:00"),
        ("mezzogiorno e mezza", "it", "12:30"),
        ("a mezzogiorno", "it", "12:00"),
    ],
)
def test_words_that_settle_a_time_are_read(text, locale, expected):
    assert read_time(text, locale=locale) == time.fromisoformat(expected)


@pytest.mark.parametrize(
    ("text", "locale", "reason"),
    [
        ("6", "en", "ambiguous"),
        ("10:30", "en-US", "ambiguous"),
        ("alle 3:30", "it", "ambiguous"),
        ("15 am", "en", "ambiguous"),
        ("25:00", None, "nonexistent"),
        ("18:60", None, "nonexistent"),
        ("10 to 11 am", "en", "unreadable"),
        ("5 pm EST", "en", "unreadable"),
        ("after 5 pm", "en", "unreadable"),
        ("in 15", "en", "unreadable"),
        ("in 15 h", "en", "unreadable"),
        ("3 midnight", "en", "unreadable"),
        ("noon 12", "en", "unreadable"),
        ("evening", "en", "unreadable"),
    ],
)
def test_an_unsettled_time_is_asked(text, locale, reason):
    assert unclear(read_time, text, locale=locale).reason == reason


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-03-12T10:00", "2026-03-12T10:00:00+01:00"),
        ("2026-07-12T10:00:00Z", "2026-07-12T12:00:00+02:00"),
        ("tomorrow at 5pm", "2026-02-12T17:00:00+01:00"),
        ("5 pm on March 12, 2026", "2026-03-12T17:00:00+01:00"),
        ("March 12 at 10 am", "2026-03-12T10:00:00+01:00"),
        ("March 12 10 am", "2026-03-12T10:00:00+01:00"),
        ("the day after tomorrow at noon", "2026-02-13T12:00:00+01:00"),
        ("tonight at 8", "2026-02-11T20:00:00+01:00"),
        ("domani mattina alle 9", "2026-02-12T09:00:00+01:00"),
        ("il 12 marzo alle 15", "2026-03-12T15:00:00+01:00"),
        ("25/03/2026 14:30", "2026-03-25T14:30:00+01:00"),
        ("in two hours", "2026-02-11T11:30:00+01:00"),
        ("tra un'ora", "2026-02-11T10:30:00+01:00"),
    ],
)
def test_a_moment_is_read_in_the_zone_of_the_turn(text, expected):
    assert read_datetime(text, now=NOW, locale=None).isoformat() == expected


@pytest.mark.parametrize("text", ["2026-03-29T02:30", "29 March at 2:30 am"])
def test_a_time_that_the_clocks_skip_is_nonexistent(text):
    assert unclear(read_datetime, text, now=NOW, locale="en").reason == "nonexistent"


@pytest.mark.parametrize("text", ["2026-10-25 02:30", "25 October at 2:30 am"])
def test_a_time_that_occurs_twice_offers_both(text):
    candidates = unclear(read_datetime, text, now=NOW, locale="en").candidates
    assert [each.astimezone(UTC).hour for each in candidates] == [0, 1]


@pytest.mark.parametrize("text", ["friday at midnight", "tonight at 1", "tomorrow", "5 pm", "12 March 2027"])
def test_a_moment_needs_a_settled_day_and_time(text):
    assert unclear(read_datetime, text, now=NOW, locale="en").reason in ("ambiguous", "unreadable")


def test_a_question_about_a_moment_offers_whole_moments():
    candidates = unclear(read_datetime, "03/04 at 5 pm", now=NOW, locale=None).candidates
    assert candidates == (datetime(2026, 3, 4, 17, tzinfo=ROME), datetime(2026, 4, 3, 17, tzinfo=ROME))


def test_hours_from_now_are_elapsed_time_across_a_clock_change():
    now = datetime(2026, 3, 29, 1, 30, tzinfo=ROME)
    assert read_datetime("in 1 hour", now=now, locale="en").isoformat() == "2026-03-29T03:30:00+02:00"


WORDS = "0 1 31 99 2026 99999 / - : . may marzo friday next last in ago days years from at pm night di ²"


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.text(max_size=30) | st.lists(st.sampled_from(WORDS.split()), max_size=6).map(" ".join),
    st.sampled_from([None, "en-US", "it", "ja", "kw"]),
)
def test_any_text_gives_a_value_or_a_question(text, locale):
    for read, kind in ((read_date, date), (read_datetime, datetime)):
        try:
            assert isinstance(read(text, now=NOW, locale=locale), kind)
        except Unclear as error:
            assert all(isinstance(each, kind) for each in error.candidates)
