"""Seeded properties that prove that they had something to check."""

from hypothesis import given
from hypothesis import strategies as st

seeds = st.integers(0, 2**32)


def exercised(at_least):
    """Runs a property on seeds. It yields once for each case that reaches its assertions.

    It fails unless there are `at_least` so many cases for each seed, on average.
    """

    def decorate(check):
        def test():
            cases = []

            @given(seeds)
            def holds(seed):
                cases.append(sum(1 for _ in check(seed)))

            holds()
            assert sum(cases) >= at_least * len(cases), f"only {sum(cases)} in {len(cases)} seeds"

        return test

    return decorate
