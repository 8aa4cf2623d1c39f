import pytest
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from threadd import v1
from threadd.common import items
from threadd.daemon.server.handlers import METHODS

SCALARS = {str: "é" * 100, bytes: b"\x0a\x00", bool: True, int: 1, float: 0.5}


def fill(message):
    """Give every field a value, and every list and map two."""
    for field in message.DESCRIPTOR.fields:
        held = getattr(message, field.name)
        if isinstance(held, Message):
            held.SetInParent()
            fill(held)
        elif type(held) in SCALARS:
            setattr(message, field.name, SCALARS[type(held)])
        elif hasattr(held, "keys"):
            held.update({key: held[key] for key in "ab"})
        elif field.message_type:
            fill(held.add())
            fill(held.add())
        else:
            # This fails for a list of numbers, which `items` cannot count.
            held.extend([b"a", b""])
    return message


def elements_in(value):
    if isinstance(value, Message):
        return sum(elements_in(each) for _, each in value.ListFields())
    return 0 if type(value) in SCALARS else len(value) + sum(map(elements_in, value))


@pytest.mark.parametrize("name", METHODS)
def test_the_count_agrees_with_the_parsed_request(name):
    request = fill(GetMessageClass(METHODS[name].input_type)())
    assert items.count(request) == elements_in(request)


def test_unknown_fields_hide_no_items():
    keys = v1.GetStateRequest(keys=["a", "b"]).SerializeToString()
    group, fixed = b"\x7b\x08\x01\x7c", b"\x7d1234\x7912345678"
    data = group + keys + fixed + keys
    assert len(v1.GetStateRequest.FromString(data).keys) == 4
    assert list(items.running_count(v1.GetStateRequest.DESCRIPTOR, data)) == [4]


@pytest.mark.parametrize("data", [b"\x12", b"\x12\x05a", b"\x17", b"\xff" * 20, b"\x08"])
def test_broken_bytes_are_refused(data):
    with pytest.raises(DecodeError):
        list(items.running_count(v1.GetStateRequest.DESCRIPTOR, data))
