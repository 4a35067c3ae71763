import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler_core.errors import InputError
from scheduler_core.objects.amounts import read_amounts
from scheduler_core.objects.quantity import GPU, format_amount, parse_amount
from scheduler_core.objects.units import phrase


@pytest.mark.parametrize(
    ("resource", "text", "amount"),
    [
        ("cpu", "1", 1000),
        ("cpu", "250m", 250),
        ("cpu", ".5", 500),
        ("cpu", "1.", 1000),
        ("cpu", 0.1, 100),
        ("cpu", "0.0001", 1),
        ("cpu", "100n", 1),
        ("memory", "0.1Gi", 107374183),
        ("memory", "107374182400m", 107374183),
        ("memory", "4G", 4 * 10**9),
        ("memory", "1E", 10**18),
        ("memory", "1E3", 1000),
        ("memory", "+12e-1", 2),
        ("memory", "9007199254740993", 2**53 + 1),
        (GPU, 8, 8000),
        (GPU, 0.25, 250),
    ],
)
def test_a_quantity_is_read_exactly_and_rounded_up(resource, text, amount):
    assert parse_amount(resource, text) == amount


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("8 GB", "write 8Gi .* or 8G"),
        ("1K", "write 1Ki .* or 1k"),
        ("1ki", "write 1Ki$"),
        ("1,5", "use a point"),
        ("-1", "negative"),
        ("1e999999", "out of range"),
        ("9Ei", "too large"),
        ("9" * 5000, "too long"),
        *(
            (text, "such as 8, 500m")
            for text in ("", "Gi", "1e1.5", "1e3k", "NaN", "1_0", "٣", True)
        ),
    ],
)
def test_a_wrong_quantity_is_refused_with_its_fix(text, advice):
    with pytest.raises(InputError, match=advice):
        parse_amount("memory", text)


@given(st.sampled_from(["cpu", "memory", GPU]), st.integers(0, 2**62))
def test_a_formatted_amount_reads_back_the_same(resource, amount):
    assert parse_amount(resource, format_amount(resource, amount)) == amount


def test_the_quota_keys_in_min_resources_are_not_counted_twice():
    listed = {"cpu": 2, "requests.cpu": 2, "limits.cpu": 4, "count/pods": 1, "gpu": 1}
    listed |= {GPU: 1, f"requests.{GPU}": 1}
    assert read_amounts(listed, "minResources") == {"cpu": 2000, GPU: 1000}


def test_people_see_gpus_cores_and_gib():
    said = [
        phrase(GPU, 1),
        phrase("cpu", 1500.5),
        phrase("memory", 3 * 2**29),
        phrase("a.io/b", 20),
    ]
    assert said == ["1 GPU", "1,500.5 cores", "1.5 GiB of memory", "20 a.io/b"]
