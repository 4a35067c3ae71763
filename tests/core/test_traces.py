"""A trace as people export it gives the clean file's jobs, or a message that names the cause."""

import pytest

from scheduler_core.errors import InputError
from scheduler_core.replay.trace import Row, read_trace

CLEAN = """submit,duration,gpus,queue
2026-03-01 08:00:00,90.5,1,ml
2026-03-13 20:30:00,93784,16,café
"""
SACCT = """JobID|JobName|Account|Submit|Start|End|Elapsed|AllocTRES|State
7|"a|ml|2026-03-01T08:00:00|2026-03-01T09:00:00|2026-03-01T09:01:30|01:30.5|cpu=4,gres/gpu=1|COMPLETED
7.batch|batch|ml|2026-03-01T09:00:00|2026-03-01T09:00:00|2026-03-01T09:01:30|01:30|cpu=4,gres/gpu=1|COMPLETED
8_1|b|café|2026-03-13T20:30:00|2026-03-14T00:00:00|Unknown|1-02:03:04|gres/gpu:a100=16,gres/gpu=16,gres/gpumem=9G|RUNNING
9|c|ml|2026-03-14T00:00:00|None|2026-03-14T01:00:00|00:00:00||CANCELLED by 5
"""
SEMICOLONS = CLEAN.replace(",", ";").replace("90.5", "90,5")


def dated(first, second):
    return CLEAN.replace("2026-03-01 08:00:00", first).replace("2026-03-13 20:30:00", second)


def read(text, **columns):
    return read_trace(text if isinstance(text, bytes) else text.encode(), columns)


@pytest.mark.parametrize(
    "saved",
    [
        SACCT,
        SACCT.replace("\n", "|\n"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        SEMICOLONS.encode("cp1252"),
        "sep=;\nGPU jobs, March;;;\n;;;\n" + SEMICOLONS.replace("93784", "93.784,00") + ";;;\n",
        SEMICOLONS.replace("93784", "93\u202f784"),
        CLEAN.replace("93784", '"93,784"').replace(",16,", ", 16.0 ,"),
        CLEAN.replace("90.5", "0:01:30.5").replace("93784", '"1 day, 2:03:04"'),
        CLEAN.replace("90.5", "1m 30.5s").replace("93784", "26:03:04"),
        CLEAN.replace("submit,duration,gpus,queue", "Submit time,Duration (s),Num_GPUs,QUEUE"),
        CLEAN + CLEAN.partition("\n")[0],
        dated("01.03.2026 08:00", "13.03.2026 20:30"),
        dated("1/3/2026 8:00", "13/3/2026 20:30"),
        dated("3/1/26 8:00 AM", "3/13/26 8:30 PM"),
        dated("2026/03/01 08:00", "2026/03/13 20:30"),
        dated("1 Mar 2026 08:00", '"March 13, 2026 20:30 UTC"'),
        dated("2026-03-01T09:00:00+01:00", "2026-03-13T20:30:00Z"),
        dated("20260301080000", "20260313 203000"),
        dated("1 Mar 2026 10:00 GMT+0200", "13 Mar 2026 22:30 UTC+2"),
        SACCT.replace("a100=16", "3090=16").replace("gres/gpu=1|", "gpu:2080:1|"),
        SACCT.replace("|None|", "|x|").replace("00:00:00||", "00:00:00|gres/gpu=4|"),
        CLEAN + "Total,93874.5,17,\n",
        dated("1772352000", "1773433800"),
        dated("1772352000000", "1773433800000"),
    ],
)
def test_it_gives_the_clean_files_jobs(saved):
    assert (read(saved).rows, read(saved).faults) == (read(CLEAN).rows, [])


def test_the_clean_file_gives_these():
    assert read(CLEAN).rows == [
        Row(1772352000, 90.5, 1, "ml", 0),
        Row(1773433800, 93784, 16, "café", 0),
    ]


def test_what_sacct_prints_besides_jobs_that_ran_is_noted_by_line():
    assert read(SACCT).notes == [
        "Left out 1 row for steps of jobs: line 3.",
        "Left out 1 row for jobs that never started: line 5.",
        "Took the column Account as the queue.",
    ]


def test_named_columns_win_and_without_a_queue_among_them_there_is_none():
    text = "queue,at,Time (min),n,gpus,limit\nml,5,2,3,9,1:00:00\n"
    columns = {"submit": "at", "duration": "time (min)", "gpus": "n", "estimate": "limit"}
    assert read(text, **columns).rows == [Row(5, 120, 3, "", 3600)]


def test_a_unit_in_a_heading_counts_for_moments_too():
    trace = read("submit_h,DurationMinutes,gpus,Estimate (h)\n2,3,1,4\n")
    assert trace.rows == [Row(7200, 180, 1, "", 14400)]
    assert trace.notes == ["Every job goes to default; name a column with --columns queue=HEADING."]


def test_a_row_that_lacks_a_cell_is_not_read_with_the_rest_shifted():
    trace = read("submit,queue,duration,gpus,cpus\n0,a,10,1,8\n0,10,1,8\n0,a,10,1,8\n")
    assert trace.faults == ["line 3: it has 4 cells, and the header 5"]


def test_a_start_and_an_end_stand_for_a_duration():
    assert read("submit,start,end,gpus\n1,5,65,2\n").rows == [Row(1, 60, 2, "", 0)]


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ("soon,5,1,", "submit 'soon' is no date"),
        ("1 Mar 2026 10:00 +9999,5,1,ml", "is no date"),
        ("08:00,5,1,ml", "is no date"),
        ("2026-03-01 08:00 CEST,5,1,ml", "is no date"),
        ("77,5,1,ml", "where the other rows have dates"),
        ("2026-03-01,,1,ml", "duration is empty"),
        ("2026-03-01,-5,1,ml", "no number of 0 or more"),
        ("2026-03-01,1e999,1,ml", "no number of 0 or more"),
        ("2026-03-01,1:30,1,ml", "hours:minutes or minutes:seconds"),
        ("2026-03-01,5,0.5,ml", "no whole number of GPUs"),
        ("2026-03-01,5,1000000,ml", "100,000 GPUs"),
        ("2026-03-01,5,1", "it has 3 cells"),
        ("2026-03-01,5,5,1,ml", "it has 5 cells"),
    ],
)
def test_a_bad_row_is_named_by_its_line_and_stops_no_other(row, fault):
    trace = read(f"A title\n\n{CLEAN}{row}\n")
    assert trace.rows == read(CLEAN).rows
    assert [(each.startswith("line 6: "), fault in each) for each in trace.faults] == [(True, True)]


def test_a_number_that_could_be_a_thousand_times_another_is_not_guessed():
    (fault,) = read('submit,duration,gpus\n0,"1,500",1\n').faults
    assert "decimal mark or a thousands separator" in fault


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (dated("1/3/2026 8:00", "2/3/2026 8:00"), "day or the month first"),
        (dated("13/3/2026 8:00", "3/14/2026 8:00"), "some dates have the day first"),
        (dated("46082.3333", "46094.8542"), "day numbers"),
        (CLEAN.replace("gpus", "cards"), "no column for gpus .line 1 has submit, duration, cards"),
        (CLEAN.replace("queue", "gpus"), "two columns named 'gpus'"),
        (dated("46082", "46094"), "day numbers"),
        (dated("26-03-01 08:00", "26-03-13 20:30"), "year first or last"),
        (CLEAN.replace(",ml", ',"ml'), "line 2 has a quote that is left open"),
        ("\n" * 60 + CLEAN, "no header"),
        ("", "it is empty"),
        (b"PK\3\4" + bytes(range(256)), "save it as CSV"),
    ],
)
def test_what_cannot_be_read_at_all_says_why(saved, cause):
    with pytest.raises(InputError, match=cause):
        read(saved)
