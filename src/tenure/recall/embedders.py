"""What `embedder=` may be, and the model that runs on this machine."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

from tenure.basics.files import PathLike
from tenure.basics.names import brief
from tenure.errors import Invalid, Unavailable, missing_extra

Embedder: TypeAlias = Callable[[list[str]], Iterable[Any]]  # one vector for each text
EmbedderChoice: TypeAlias = Embedder | PathLike | None

LOCAL = "local"
_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_MODEL_FILES = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER_FILE = "tokenizer.json"
_TRUNCATION = {"max_length": 256, "direction": "Right", "strategy": "LongestFirst", "stride": 0}


def embedder_of(choice: EmbedderChoice) -> Embedder | None:
    """Loads a model now, so that a missing one is an error at `open`, and not a worse ranking later."""
    if choice is None:
        return None
    if not callable(choice) and not isinstance(choice, str | os.PathLike):
        raise Invalid(f"embedder is 'local', a model's folder, or a function of a list of texts, not {brief(choice)}.")
    needed = ["numpy"] if callable(choice) else ["numpy", "onnxruntime", "tokenizers", "huggingface_hub"]
    if not all(map(find_spec, needed)):
        raise missing_extra("embeddings", "Recall by meaning")
    if callable(choice):
        return choice
    return _from_hub() if choice == LOCAL else _from_folder(Path(choice).expanduser())


@cache
def _from_hub() -> Embedder:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    def fetched(name: str) -> str:
        cached = try_to_load_from_cache(_REPOSITORY, name)
        return cached if isinstance(cached, str) else hf_hub_download(_REPOSITORY, name)

    try:
        files = fetched(_MODEL_FILES[0]), fetched(_TOKENIZER_FILE)
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        raise Unavailable(
            f"Can't download {_REPOSITORY} ({type(error).__name__}). Check the network, or name a folder that has it.",
            code="no_model",
        ) from error
    return _OnnxModel(*files)


def _from_folder(folder: Path) -> Embedder:
    model = next((folder / name for name in _MODEL_FILES if os.path.isfile(folder / name)), None)
    if model is None or not os.path.isfile(folder / _TOKENIZER_FILE):
        raise Invalid(f"There is no model in {folder}. Give 'local', or a folder with model.onnx and tokenizer.json.")
    return _OnnxModel(str(model), str(folder / _TOKENIZER_FILE))


class _OnnxModel:
    """A sentence transformer with mean pooling."""

    def __init__(self, model: str, tokenizer: str) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # for texts this short, more threads mostly spin
        onnxruntime.disable_telemetry_events()
        try:
            self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
            settings = json.loads(Path(tokenizer).read_bytes()) | {"padding": None, "truncation": _TRUNCATION}
            loaded: Any = Tokenizer.from_str(json.dumps(settings))
            self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded  # a step since version 1
        except Exception as error:  # both libraries raise plain exceptions
            raise Invalid(f"Can't load the model {model} ({brief(str(error), 120)}). Download it again.") from error
        self._inputs = [each.name for each in self._session.get_inputs()]

    def __call__(self, texts: list[str]) -> list[Any]:
        # One at a time: a quantised model scales by its whole batch, so a vector would depend on its company.
        return [self._embed(text) for text in texts]

    def _embed(self, text: str) -> Any:
        import numpy as np

        tokens = self._tokenizer.encode(text)
        given = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        states = self._session.run(None, {name: np.array([given[name]], np.int64) for name in self._inputs})[0]
        return states[0].mean(axis=0)
