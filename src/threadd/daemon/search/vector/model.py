"""The embedding model that `serve --semantic` names, and the embedders that run it in a worker."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from threadd.common import jsontext
from threadd.common.errors import InvalidInput, needs_extra

_KEY_VARIABLE = "THREADD_SEMANTIC_KEY"

# The first of these that a model has is used. Quantized weights are about twice as fast.
_ONNX_FILES = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_POOLING_FILE = "1_Pooling/config.json"
_ENDPOINT_SECONDS = 60
# With these statuses an endpoint refuses the texts that it was sent, but may accept others.
_REFUSALS = (400, 413, 422)

Vector = Sequence[float]
Embedder = Callable[[list[str]], list[Vector]]


class Refused(Exception):
    """The endpoint would not embed these texts."""


@dataclass(frozen=True)
class Model:
    # A repository on the Hugging Face hub, a folder, or the endpoint's name for a model.
    name: str
    # The base URL of an OpenAI-compatible API. None runs the model here.
    url: str | None = None

    def __post_init__(self) -> None:
        if not (self.name.strip() and self.name.isprintable()):
            raise InvalidInput("--semantic-model is empty, or is not text")
        if self.url is not None and not _is_http(self.url):
            raise InvalidInput("--semantic-url must be like http://localhost:11434/v1")
        if not all(map(find_spec, ("faiss", "httpx" if self.url else "fastembed"))):
            raise InvalidInput(needs_extra("--semantic", "semantic"))


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname)


def load(model: Model, *, background: bool) -> Embedder:
    """Set up an embedding worker."""
    if background:
        os.nice(10)
    if model.url:
        return _endpoint(model.url, model.name)
    return _local(model.name, threads=max((os.cpu_count() or 1) // 2, 1) if background else 1)


def embed(embedder: Embedder, texts: list[str]) -> list[Vector]:
    return embedder(texts)


def embed_accepted(embedder: Embedder, texts: list[str]) -> list[Vector | None]:
    """A text that the endpoint refuses gets None, or it would hold up all the others for good."""
    try:
        return list(embedder(texts))
    except Refused:
        if len(texts) > 1:
            return [vector for text in texts for vector in embed_accepted(embedder, [text])]
        embedder(["hello"])  # If this is refused too, the text is not to blame.
        return [None]


def _local(name: str, threads: int) -> Embedder:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    folder, file = _find(name)
    pooling = folder / _POOLING_FILE
    modes = jsontext.loads_plain(pooling.read_bytes()) if pooling.exists() else {}
    kinds = {"cls_token": PoolingType.CLS, "lasttoken": PoolingType.LAST_TOKEN}
    kind = next((kinds[k] for k in kinds if modes.get(f"pooling_mode_{k}")), PoolingType.MEAN)
    # fastembed runs only the models in its registry. It uses neither the source nor `dim` here.
    TextEmbedding.add_custom_model("own", kind, True, ModelSource(hf=name), dim=0, model_file=file)
    model = TextEmbedding("own", str(folder), threads, specific_model_path=str(folder))
    return lambda texts: [vector.tolist() for vector in model.embed(texts)]


def _find(name: str) -> tuple[Path, str]:
    """The model's folder, downloaded if need be, and its ONNX file in that."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    folder = Path(name).expanduser()
    is_on_hub = not folder.is_dir()
    if is_on_hub and name.startswith(("/", ".", "~")):
        raise FileNotFoundError(f"there is no folder {name}")
    for file in _ONNX_FILES:
        if is_on_hub:
            patterns = ["*config.json", "*token*.json", file, f"{file}_data"]
            folder = Path(snapshot_download(name, allow_patterns=patterns))
        if (folder / file).exists():
            return folder, file
    raise FileNotFoundError(f"{name} has none of {', '.join(_ONNX_FILES)}")


def _endpoint(base_url: str, name: str) -> Embedder:
    import httpx

    key = os.environ.get(_KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ValueError(f"{_KEY_VARIABLE} has characters that a header cannot hold")
    headers = {"authorization": f"Bearer {key}"} if key else {}
    client = httpx.Client(headers=headers, timeout=_ENDPOINT_SECONDS)
    base = httpx.URL(base_url)
    url = base.copy_with(path=base.path.rstrip("/").removesuffix("/embeddings") + "/embeddings")

    def embedder(texts: list[str]) -> list[Vector]:
        reply = client.post(url, json={"model": name, "input": texts})
        if not reply.is_success:
            # The body is left out, because it may quote the texts or the key.
            problem = f"the endpoint answered {reply.status_code} {reply.reason_phrase}"
            raise (Refused if reply.status_code in _REFUSALS else ConnectionError)(problem)
        try:
            items = sorted(reply.json()["data"], key=lambda item: item.get("index", 0))
            return [[*map(float, item["embedding"])] for item, _ in zip(items, texts, strict=True)]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ValueError("the endpoint's reply is not one embedding for each text") from None

    return embedder
