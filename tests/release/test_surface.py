"""A program written against a release keeps working. `buf breaking` guards the proto."""

from release import surface


def test_the_public_names_and_flags_are_those_on_record():
    recorded, present = set(surface.RECORD.read_text().splitlines()), set(surface.lines())
    assert not recorded - present, "released programs may use these; a call may only gain options"
    assert not present - recorded, "run `make surface` if these are meant to be public for good"
