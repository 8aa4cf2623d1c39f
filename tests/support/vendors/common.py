"""What the checks of all vendors share."""

import base64
import io
from contextlib import contextmanager
from typing import NamedTuple

import pydantic
import pydantic_core
from PIL import Image, UnidentifiedImageError

MB = 1_000_000


class Refused(AssertionError):
    pass


def rule(holds, problem):
    if not holds:
        raise Refused(f"RULES: {problem}")


@contextmanager
def types():
    try:
        yield
    except pydantic.ValidationError as error:
        raise Refused(f"TYPES: {str(error)[:2000]}") from None


def validator(wanted, extra):
    """Pydantic checks an `Iterable` only as it is consumed, so each is made a list."""

    def rewrite(node):
        if isinstance(node, list):
            return [rewrite(item) for item in node]
        if not isinstance(node, dict):
            return node
        node = {key: rewrite(value) for key, value in node.items()}
        if node.get("type") == "generator":
            node["type"] = "list"
        elif node.get("type") == "typed-dict":
            node["extra_behavior"] = extra
        return node

    schema = pydantic_core.SchemaValidator(rewrite(pydantic.TypeAdapter(wanted).core_schema))
    return lambda value: schema.validate_python(value, strict=True)


def objects_in(value):
    """Every JSON object in the value, each after those inside it."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from objects_in(item)
    if isinstance(value, dict):
        yield value


def is_public(url):
    """Google's SDK says that a file which was uploaded to Gemini cannot be downloaded."""
    return not url.startswith(("gs://", "https://generativelanguage.googleapis.com/"))


class Picture(NamedTuple):
    media_type: str
    side: int
    bytes: int
    is_animated: bool


def decoded(text):
    return base64.urlsafe_b64decode(text + "==")


def picture(text):
    data = decoded(text)
    try:
        with Image.open(io.BytesIO(data)) as image:
            is_animated = getattr(image, "is_animated", False)
            return Picture(Image.MIME[image.format], max(image.size), len(data), is_animated)
    except UnidentifiedImageError:
        raise Refused("RULES: an image that is none") from None
