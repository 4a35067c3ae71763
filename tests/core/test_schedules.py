"""When a CronJob's schedule is due."""

import math
import random
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from scheduler_core.admission.schedules import read_schedule
from scheduler_core.errors import InputError
from scheduler_core.objects.times import from_timestamp, to_timestamp

PARIS = ZoneInfo("Europe/Paris")


def times(text, start, zone="UTC", number=3):
    schedule, since, found = read_schedule(text, ZoneInfo(zone)), from_timestamp(start), []
    for _ in range(number):
        since = schedule.following(since, since)
        found.append(to_timestamp(since)[5:16])
    return found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("5/20 * * * *", ["01-01T00:05", "01-01T00:25", "01-01T00:45"]),
        ("  0 9-17/4 ? * MON-fri ", ["01-01T09:00", "01-01T13:00", "01-01T17:00"]),
        ("0 0 13 * fri", ["01-08T00:00", "01-13T00:00", "01-15T00:00"]),
        ("0 0 */10 * 0", ["01-03T00:00", "01-10T00:00", "01-11T00:00"]),
        ("0 0 *,5 * 0", ["01-03T00:00", "01-10T00:00", "01-17T00:00"]),
        ("0 0 31 feb mon", ["02-01T00:00", "02-08T00:00", "02-15T00:00"]),
        ("0 0 30,31 2,4 *", ["04-30T00:00", "04-30T00:00", "04-30T00:00"]),
        ("@weekly", ["01-03T00:00", "01-10T00:00", "01-17T00:00"]),
        ("@every 1h30m", ["01-01T01:30", "01-01T03:00", "01-01T04:30"]),
    ],
)
def test_a_schedule_is_read_as_volcano_reads_it(text, expected):
    assert times(text, "2027-01-01T00:00:00Z") == expected


def test_a_date_that_does_not_exist_is_accepted_and_never_comes():
    schedule = read_schedule("0 0 31 2 *")
    assert (schedule.following(0, 0), schedule.latest(0, 2e9)) == (math.inf, None)


def test_a_time_that_daylight_saving_skips_does_not_run_and_a_repeated_one_runs_twice():
    spring = times("30 2 * * *", "2027-03-27T00:00:00Z", "Europe/Paris", 2)
    autumn = times("30 2 * * *", "2027-10-31T00:00:00Z", "Europe/Paris")
    assert spring == ["03-27T01:30", "03-29T00:30"]
    assert autumn == ["10-31T00:30", "10-31T01:30", "11-01T01:30"]


@pytest.mark.parametrize("change", ["2027-03-28T01:00:00Z", "2027-10-31T01:00:00Z"])
def test_around_a_change_of_the_clocks_it_agrees_with_looking_at_every_minute(change):
    draw, start = random.Random(change), int(from_timestamp(change))
    clock = {
        m: datetime.fromtimestamp(m, PARIS) for m in range(start - 3 * 86400, start + 3 * 86400, 60)
    }
    for _ in range(60):
        minutes, hours = draw.sample(range(60), 2), draw.sample(range(5), draw.randint(1, 3))
        text = f"{','.join(map(str, minutes))} {','.join(map(str, hours))} * * *"
        due = [m for m, shown in clock.items() if shown.minute in minutes and shown.hour in hours]
        now = draw.choice(
            [start + draw.uniform(-9000, 9000), min(due, key=lambda m: abs(m - start))]
        )
        schedule = read_schedule(text, PARIS)
        assert schedule.latest(0, now) == max(m for m in due if m <= now), (text, now)
        assert schedule.following(0, now) == min(m for m in due if m > now), (text, now)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "it has 0 fields"),
        ("0 0 * * * *", "it has 6 fields"),
        ("0 0 * * 7", "'7' is no weekday; use 0 to 6, or sun to sat"),
        ("0 0 L * *", "'L' is no day"),
        ("0 0 * * 1#2", "'1#2' is no weekday"),
        ("5-1 * * * *", "go upwards"),
        ("*/0 * * * *", "steps of 1 or more"),
        (", * * * *", "is no minute"),
        ("CRON_TZ=UTC 0 0 * * *", "spec.timeZone"),
        ("@reboot", "is not known"),
        ("@every day", "is not a duration"),
        ("1," * 600 + "1 * * * *", "longer than 1,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_schedule_that_volcano_refuses_is_refused_with_its_fix(text, said):
    with pytest.raises(InputError, match=said):
        read_schedule(text)
