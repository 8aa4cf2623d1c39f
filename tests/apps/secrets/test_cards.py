import pytest

from threadd.apps.secrets.cards import numbers_in


@pytest.mark.parametrize(
    "card",
    ["4111 1111 1111 1111", "5555-5555-5555-4444", "3782 822463 10005", "6011111111111117"],
)
@pytest.mark.parametrize("sentence", ["{}", "It is {}.", "卡号{}。", "{} 12/29 123", '"n":{},'])
def test_a_card_is_found_as_it_is_written(card, sentence):
    assert list(numbers_in(sentence.format(card))) == [card]


@pytest.mark.parametrize(
    "text",
    [
        "4111 1111 1111 1112",  # It fails Luhn's check.
        "1700000000000004",  # It passes, but no issuer has the prefix.
        "0.4111111111111111",
        "ab4111111111111111",
        "/status/4111111111111111",
        "4111-1111-1111-1111-00ff",
    ],
)
def test_other_numbers_are_not(text):
    assert list(numbers_in(text)) == []
