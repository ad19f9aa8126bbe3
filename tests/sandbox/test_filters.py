import pytest

from governed.sandbox import filters


def test_a_rule_for_a_call_that_has_no_number_is_an_error_rather_than_left_out():
    assert len(filters.assemble({"ptrace": filters.fail(1)})) > len(filters.assemble({}))
    with pytest.raises(KeyError, match="ptarce"):
        filters.assemble({"ptarce": filters.fail(1)})
