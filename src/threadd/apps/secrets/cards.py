"""Finds payment card numbers, by their issuer's prefix and length and the Luhn check digit."""

import re
from collections.abc import Iterator

from stdnum import luhn

# Digits that are no part of a longer number, an id or a path: in one run, or in a card's groups.
_START = r"(?<![0-9A-Za-z_/+-])(?<![0-9][.,])"
_END = r"(?![0-9A-Za-z_+]|[.-][0-9A-Za-z]|/[A-Za-z])"
_GROUPED = r"\d{4}([ \u00a0.-])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5})"
_CANDIDATE = re.compile(rf"{_START}(?:\d{{14,19}}|{_GROUPED}){_END}", re.ASCII)
_ISSUED = re.compile(
    r"""
      4\d{15}(\d{3})?                                            # Visa
    | (5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}  # Mastercard
    | 3[47]\d{13}                                                # American Express
    | 3(0[0-5]|[689]\d)\d{11}(\d\d)?                             # Diners Club
    | 35(2[89]|[3-8]\d)\d{12,15}                                 # JCB
    | (6011|64[4-9]\d|65\d\d|62\d\d)\d{12,15}                    # Discover and UnionPay
    """,
    re.VERBOSE,
)


def numbers_in(text: str) -> Iterator[str]:
    """Each as it is written there."""
    for candidate in _CANDIDATE.finditer(text):
        digits = re.sub(r"\D", "", candidate[0])
        if _ISSUED.fullmatch(digits) and luhn.is_valid(digits):
            yield candidate[0]
