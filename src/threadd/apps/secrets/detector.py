"""Finds secrets in a text: keys and tokens by Kingfisher's rules, and card numbers.

Kingfisher can also try a key against its provider. That is never done here.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from kingfisher_sdk import Rules, Scanner

from threadd.apps.secrets import cards
from threadd.common.errors import InvalidInput, quoted

CARD_RULE = "card-number"
# A shorter secret, such as the password `postgres`, may be an ordinary word elsewhere.
_DISTINCT_CHARACTERS = 16
_SHOWN_CHARACTERS = 4


@dataclass(frozen=True)
class Secret:
    rule: str
    # What to redact: the secret or, if that is short, the secret with what is written around it.
    text: str = field(repr=False)
    # Enough of it to tell which it is.
    masked: str


class Detector:
    def __init__(self, skipped_rules: Collection[str] = ()) -> None:
        rules = Rules()
        # A secret in base64 could be found, but Redact would not find it there.
        self._scanner = Scanner(rules, base64=False)
        self._skipped = set(skipped_rules)
        for name in self._skipped - {CARD_RULE, *(_name(each["id"]) for each in rules.metadata())}:
            raise InvalidInput(f"no rule is named {quoted(name)}; copy one from `threadd secrets`")

    def find(self, text: str) -> list[Secret]:
        """Each distinct secret, once."""
        found = [Secret(CARD_RULE, card, f"…{card[-4:]}") for card in cards.numbers_in(text)]
        for finding in self._scanner.scan(text.encode(errors="replace")):
            if finding.visible and (secret := finding.secret.strip()):
                shown = secret[: min(_SHOWN_CHARACTERS, len(secret) // 5)]
                rule = _name(finding.rule_id)
                found += (Secret(rule, each, f"{shown}…") for each in _spellings(secret, text))
        return list({each.text: each for each in found if each.rule not in self._skipped}.values())


def _name(rule_id: str) -> str:
    """Without the name of the catalogue that the rule came from."""
    return re.split("[./]", rule_id)[-1]


def _spellings(secret: str, text: str) -> list[str]:
    if len(secret) >= _DISTINCT_CHARACTERS:
        return [secret]
    return re.findall(rf"[\w:=/@.+-]{{0,64}}{re.escape(secret)}[\w@.+-]{{0,64}}", text)
