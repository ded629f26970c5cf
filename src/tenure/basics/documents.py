"""Settings that people write by hand, as JSON or TOML."""

from __future__ import annotations

import json
import os
from typing import Any

from tenure.basics.files import PathLike, read_text, without_comment_lines
from tenure.errors import Invalid


def read_document(path: PathLike) -> Any:
    """TOML if the name ends in `.toml`, else JSON, in which `#` lines are comments."""
    import tomllib

    text = read_text(path)
    try:
        if os.fspath(path).lower().endswith(".toml"):
            document = tomllib.loads(text)
            repr(document)  # refuses a number that is too long, as JSON does; TOML lets one through in hex
            return document
        return json.loads(without_comment_lines(text))
    except json.JSONDecodeError as error:
        raise Invalid(f"{path}:{error.lineno}: not valid JSON ({error.msg}). Mend that line.") from None
    except ValueError as error:
        raise Invalid(f"{path}: {error}. Mend the file.") from None
    except RecursionError:
        raise Invalid(f"{path} nests too deeply. Flatten it.") from None
