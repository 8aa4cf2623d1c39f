import pytest

from threadd.common.search.query import parse


def shape(text):
    """The query as text: clauses joined by `&`, with `=` before what is not stemmed."""

    def show(term):
        exact = "" if term.stemmed or term.prefix else "="
        return exact + " ".join(term.spellings[0]) + "*" * term.prefix

    query = parse(text)
    clauses = [" | ".join(map(show, clause)) for clause in query.clauses]
    return " & ".join(clauses + [f"not {show(term)}" for term in query.excluded])


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("Flight  refund", "flight & refund"),
        ('"seat upgrade" now', "=seat upgrade & now"),
        ("“seat upgrade”", "=seat upgrade"),
        ('"seats"', "=seats"),
        ('an "open quote', "an & open & quote"),
        ("reserv*", "reserv*"),
        ('"seat up*" "seat dow"*', "seat up* & seat dow*"),
        ("**bold**", "bold"),
        ("a OR b OR c d", "a | b | c & d"),
        ("a or b", "a & or & b"),
        ("OR a OR", "or & a"),
        ('a "OR" b', "a & =or & b"),
        ('a -b -"c d" -e*', "a & not b & not =c d & not e*"),
        ("push --force", "push & force"),
        ("exit -1 - now", "exit & 1 & now"),
        ("well-known", "=well known"),
        ("src/ramp_table.py", "=src ramp table py"),
        ("发票 密码", "=发 票 & =密 码"),
        ("title:foo AND (bar", "=title foo & bar"),
        ("AND a and b", "and & a & b"),
        ("\x1b[31merror\x1b[0m", "error"),
        ('??? * - "" \0', ""),
    ],
)
def test_meaning(text, meaning):
    assert shape(text) == meaning


def test_a_long_query_is_cut_between_words():
    query = parse(" ".join(f"{number:050}" + ".x" * 40 for number in range(100_000)))
    assert 0 < len(query.clauses) <= 48
    assert {len(term.spellings[0]) for term in query.wanted} == {41}
