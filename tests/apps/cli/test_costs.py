"""The costs that `usage` estimates, and the groups that it sums by."""

import json
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot
from support.cli import Cli
from support.importing import SAMPLE

from threadd import v1
from threadd.apps.costs import Prices, rates
from threadd.common.home import Home

SONNET = "claude-sonnet-4-5-20250929"
MARCH = datetime(2026, 3, 1, 12, tzinfo=UTC)
MILLION = 1_000_000


def spend(db, thread, model, at=MARCH, provider="", times=1, **usage):
    turn = v1.Turn(role="event", model=model, provider=provider, created_at=at, usage=usage)
    db.thread(thread, create=True)
    db.call(v1.AppendRequest(thread_id=thread, turns=[turn] * times))


def estimates(cli, group="model"):
    rows = cli("usage", "--json", "--by", group).objects
    return {row[group]: row.get("estimated_cost") for row in rows}


@pytest.fixture
def configured(daemon, db, tmp_path):
    """Makes the command with a config.toml of its own."""

    def make(text):
        (tmp_path / "config.toml").write_bytes(text.encode())
        cli = Cli(tmp_path, db.namespace)
        cli.env["THREADD_ADDR"] = daemon.address
        return cli

    return make


def test_each_kind_of_token_has_its_price(cli, db):
    kinds = ("input_tokens", "output_tokens", "cache_write_tokens", "cache_read_tokens")
    for kind in kinds:
        spend(db, kind, SONNET, **{kind: 100_000})
    wanted = dict(zip(kinds, (0.3, 1.5, 0.375, 0.03), strict=True))
    assert estimates(cli, "thread") == pytest.approx(wanted)


def test_the_price_is_that_of_the_day(cli, db):
    for day in (9, 10):
        spend(db, f"june {day}", "o3", datetime(2025, 6, day, tzinfo=UTC), output_tokens=MILLION)
    assert estimates(cli, "thread") == pytest.approx({"june 9": 40, "june 10": 8})


def test_a_price_steps_with_one_request_and_not_with_a_sum(cli, db):
    spend(db, "small", SONNET, times=3, input_tokens=200_000)
    spend(db, "large", SONNET, input_tokens=1, cache_read_tokens=200_000, output_tokens=1000)
    db.create("total", model=SONNET, usage=v1.Usage(input_tokens=MILLION))
    spend(db, "merged", SONNET, input_tokens=300_000, context_window=150_000)
    wanted = {"small": 1.8, "large": 0.000006 + 0.12 + 0.0225, "total": 3, "merged": 0.9}
    assert estimates(cli, "thread") == pytest.approx(wanted)


def test_a_split_reply_is_one_request_and_an_hour_of_cache_costs_more(cli):
    def line(uuid, output):
        hours = {"ephemeral_5m_input_tokens": 50_000, "ephemeral_1h_input_tokens": 200_000}
        usage = {"cache_creation_input_tokens": 250_000, "cache_creation": hours}
        message = {"id": "m", "model": SONNET, "content": "Hi", "usage": usage}
        usage["output_tokens"] = output
        record = {"type": "assistant", "uuid": uuid, "sessionId": "s", "message": message}
        return json.dumps(record | {"timestamp": MARCH.isoformat()}) + "\n"

    cli("import", "-", input=line("a", 1) + line("b", 1000))
    assert estimates(cli) == pytest.approx({SONNET: 0.05 * 7.5 + 0.2 * 12 + 0.001 * 22.5})


@pytest.mark.slow
def test_the_sums_are_those_of_the_library_for_all_its_models(tmp_path):
    prices, compared = Prices(Home(tmp_path)), 0
    for provider in get_snapshot().providers:
        for model in provider.models:
            for read in (10_000, 600_000):
                usage = v1.Usage(
                    input_tokens=700,
                    output_tokens=90,
                    cache_write_tokens=50,
                    cache_read_tokens=read,
                )
                ours = v1.Unpriced(usage=usage, prompt_tokens=read + 750, cache_write_1h_tokens=20)
                theirs = genai_prices.Usage(
                    input_tokens=read + 750,
                    output_tokens=90,
                    cache_write_tokens=50,
                    cache_write_1h_tokens=20,
                    cache_read_tokens=read,
                )
                if provider.find_model(model.id) is not model:
                    continue
                wanted = model.calc_price(theirs, provider, genai_request_timestamp=MARCH)
                cost = rates.cost(prices.rates(model.id, provider.id, MARCH), ours)
                assert cost == pytest.approx(float(wanted.input_price + wanted.output_price))
                compared += 1
    assert compared > 1000


@pytest.mark.parametrize(
    ("model", "provider", "price"),
    [
        ("claude-sonnet-4.5", "some-gateway", 15),
        ("anthropic/claude-sonnet-4.5", "", 15),
        ("gpt-4o", "anthropic", 10),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", "anthropic", 15),
        ("deepseek-r1", "ollama", None),
        ("ollama/deepseek-r1", "", None),
        ("", "openai", None),
    ],
)
def test_models_as_tools_name_them(cli, db, model, provider, price):
    spend(db, "a", model, provider=provider, output_tokens=MILLION)
    assert estimates(cli) == {model: price}


def test_recorded_estimated_and_unknown_stay_apart(cli, db):
    spend(db, "recorded", SONNET, output_tokens=MILLION, output_cost=2)
    spend(db, "mixed", SONNET, output_tokens=MILLION, output_cost=2)
    spend(db, "mixed", SONNET, output_tokens=MILLION)
    spend(db, "unknown", "homemade", output_tokens=7)
    spend(db, "lump", SONNET, output_tokens=MILLION)
    db.call(v1.UpdateRequest(thread_id="lump", add_usage=v1.Usage(output_cost=1)))

    keys = ("cost", "estimated_cost", "unpriced_tokens")
    rows = cli("usage", "--json", "--by", "thread").objects
    assert {row["thread"]: {key: row[key] for key in keys if key in row} for row in rows} == {
        "mixed": {"cost": 2, "estimated_cost": 15},
        "recorded": {"cost": 2},
        "lump": {"cost": 1},
        "unknown": {"cost": 0, "unpriced_tokens": 7},
    }
    assert [row[5:] for row in cli("usage", "--by", "thread").rows] == [
        ["2.000000", "~17.000000"],
        ["2.000000"],
        ["1.000000"],
        ["0.000000", "unknown"],
    ]
    *table, legend, advice = cli.terminal("usage", "--by", "thread").plain.splitlines()
    costs = [line.split()[-1] for line in table]
    assert costs == ["COST", "~17.00", "2.00", "1.00", "unknown", "~20.00+?"]
    assert "estimate" in legend
    assert "No price is known for homemade" in advice


@pytest.mark.slow
def test_every_page_is_priced(cli, db):
    for _ in range(5):
        spend(db, "long", SONNET, times=1000, output_tokens=1000)
    assert len(list(db.stream(v1.UsageRequest(with_unpriced=True)))) == 2
    assert estimates(cli) == pytest.approx({SONNET: 75})


def test_the_users_prices_come_before_the_list(configured, db):
    cli = configured(
        "\ufeff"
        + """
        [prices."Home*"]
        input = 0
        output = 0
        [prices."homemade-*"]
        input = 2
        output = 3
        [[prices.gpt-4o]]
        since = 2026-03-01
        input = 1
        output = 1
        [[prices.gpt-4o]]
        since = 2026-03-01
        above = 1000
        input = 5
        output = 5
        """.replace("\n", "\r\n")
    )
    spend(db, "free", "homely", output_tokens=MILLION)
    spend(db, "specific", "homemade-1", output_tokens=MILLION, cache_read_tokens=MILLION)
    spend(db, "before", "gpt-4o", datetime(2026, 2, 28, tzinfo=UTC), output_tokens=MILLION)
    spend(db, "since", "gpt-4o", output_tokens=MILLION)
    spend(db, "above", "gpt-4o", input_tokens=MILLION)
    spend(db, "recorded", "gpt-4o", input_tokens=MILLION, input_cost=1)
    wanted = {"free": 0, "specific": 5, "before": 10, "since": 1, "above": 5, "recorded": None}
    assert estimates(cli, "thread") == wanted


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("prices = 3", "a table a model"),
        ("[prices]\nm = 3", "give a table"),
        ("[prices.gpt-5.1]\ninput = 1\noutput = 1", "needs quotes"),
        ("[prices.m]\ninput = 1", "both `input` and `output`"),
        ("[prices.m]\ninput = 1\nouptut = 1", "'ouptut' is unknown"),
        ("[prices.m]\ninput = -1\noutput = 1", "`input` must be a number"),
        ("[prices.m]\ninput = nan\noutput = 1", "`input` must be a number"),
        ("[prices.m]\ninput = 1\noutput = '$1'", "`output` must be a number"),
        ("[prices.m]\ninput = 1\noutput = 1\nsince = 'May'", "`since` must be a day"),
        ("[prices.m]\ninput = 1\noutput = 1\nabove = 9", "needs one without it"),
        ("[[prices.m]]\ninput = 1\noutput = 1\n" * 2, "the same `since`"),
        ("[prices", "not valid TOML"),
    ],
)
def test_a_wrong_price_is_named(configured, text, cause):
    error = configured(text)("usage", status=1).err
    assert "config.toml" in error
    assert cause in error


@pytest.mark.slow
def test_the_daemon_starts_with_prices_in_its_file(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "config.toml").write_text("[prices.m]\ninput = 1\noutput = 1\n")
    cli = Cli(home)
    try:
        assert "No usage" in cli.piped("usage").err
    finally:
        cli.piped("stop")


def test_weeks_users_tools_and_subagents(cli, db):
    db.create("main", user="mia", tags=["urgent", "claude-code"])
    db.create("child", metadata={"parent_thread": "main"})
    db.create("grandchild", metadata={"parent_thread": "child"}, tags=["deep"])
    db.create("orphan", metadata={"parent_thread": "gone"}, app="bot")
    db.create("ring", metadata={"parent_thread": "ring"})
    for amount, name, day in [(1, "main", 28), (2, "grandchild", 29), (4, "orphan", 31)]:
        spend(db, name, "m", datetime(2025, 12, day, 12).astimezone(), output_tokens=amount)
    spend(db, "ring", "m", datetime(2026, 1, 4, 12).astimezone(), output_tokens=8)

    def by(group, *flags):
        rows = cli("usage", "--json", "--by", group, *flags).objects
        return {row[group]: row["output_tokens"] for row in rows}

    assert by("week") == {"2025-W52": 1, "2026-W01": 14}
    assert by("month") == {"2025-12": 7, "2026-01": 8}
    assert by("user") == {"mia": 3, "": 12}
    assert by("tool") == {"claude-code": 3, "bot": 4, "": 8}
    assert by("thread") == {"main": 3, "orphan": 4, "ring": 8}
    assert by("thread", "--tag", "deep") == {"main": 2}
    assert by("subagent") == {"grandchild": 2, "": 13}


def test_a_mistyped_table_of_prices_is_named(configured):
    assert "'price' is unknown" in configured("[price.m]\ninput = 1\noutput = 1")("usage").err


@pytest.mark.parametrize("tool", ["ore", "kodelet"])
def test_a_tool_whose_threads_have_no_tag(cli, tool):
    cli("import", SAMPLE[tool])
    assert [row["tool"] for row in cli("usage", "--json", "--by", "tool").objects] == [tool]
