"""Changes to an input that keep its syntax, so that it gets past the JSON or CSV reader to the code behind it."""

import json
import re

TEXTS = [
    *(
        "",
        " ",
        "\0",
        "\n",
        "\r",
        "\ud800",
        "\udcff",
        "\u202e",
        "\ufeff",
        "é",
        "😀",
        "İ",
        "²",
        "٣",
        "{",
        "%2F",
        "a/",
        "/",
    ),
    *(
        "*",
        "@",
        "~",
        "~\ud800",
        "$tenure",
        "nan",
        "-1",
        "1e999",
        "1,5",
        "9" * 30,
        "9" * 5000,
        "x" * 1025,
        "x" * 140_000,
    ),
    *("0001-01-01", "9999-12-31", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59.999999-23:59", "2026-03-01T02:30"),
    *(
        "9999-12-31T23:59:59.999999Z",
        "0x" + "f" * 5000,
        "0001-01-01T00:00:01",
        "9999-12-31T23:59:59",
        "world_state:price",
        "999999999999y",
    ),
]
TAGS = [
    *(("float", "nan"), ("float", "inf"), ("float", 10**400), ("int", "f" * 5000), ("text", "7aCA"), ("bytes", "")),
    *(("decimal", "sNaN"), ("decimal", "1e999999999"), ("decimal", [0, [1], 10**30]), ("uuid", 1), ("map", ["ab"])),
    *(("map", [[1, 2]]), ("map", [[[], 2]]), ("date", "9999-12-31"), ("datetime", "0001-01-01T00:00:00+23:59")),
    ("datetime", "9999-12-31T23:59:59-23:59"),
]
# As JSON text, since Python won't write all of these.
VALUES = [
    *("null", "true", "false", "0", "-1", "1", "0.5", "-0.0", "1e308", "1e-320", "1e999", "NaN", "-Infinity"),
    *(str(each) for each in (2**31, 2**53 - 1, 2**53, 2**62, 2**63, -(2**63) - 1, 10**400, -(10**400))),
    *("9" * 5000, "[]", "{}", "[[]]", "[null]", "[{}]", '{"":{}}', '{"\\ud800":1}', '["a",1]'),
    *("[" * depth + "]" * depth for depth in (101, 201, 400, 700, 950, 5000)),
    *('{"a":' * depth + "1" + "}" * depth for depth in (101, 201, 400, 700, 950)),
]
_POOLS = [VALUES, [json.dumps(each) for each in TEXTS], [json.dumps({"$tenure": k, "value": v}) for k, v in TAGS]]
_HOLE = "<hole>"
_WORD = re.compile(rb'[^\s,;:"()\[\]{}=&@/?+]+')


def mutated(data, random):
    """One value of the JSON in `data` changed, or else one of its words."""
    lines = data.split(b"\n")
    number = random.randrange(len(lines))
    if random.random() < 0.9:
        if changed := _in_json(data, random):
            return changed.encode()
        if changed := _in_json(lines[number], random):
            return b"\n".join([*lines[:number], changed.encode(), *lines[number + 1 :]])
    words = list(_WORD.finditer(data))
    if not words or random.random() < 0.1:
        return data[: random.randrange(len(data) + 1)]
    word = random.choice(words)
    new = random.choice([random.choice(TEXTS), random.choice(VALUES), random.choice(words)[0].decode("latin-1")])
    return data[: word.start()] + new.encode("utf-8", "surrogatepass") + data[word.end() :]


def _in_json(text, random):
    try:
        root = [json.loads(text)]
        places = list(_places(root))
        holder, key = random.choice(places)
        other, other_key = random.choice(places)
        old, choice = holder[key], random.random()
        if holder is not root and choice < 0.1:
            del holder[key]
        elif isinstance(holder, dict) and choice < 0.2:
            holder[random.choice([str(other_key), random.choice(TEXTS)])] = old
        elif choice < 0.3:
            holder[key] = json.loads(json.dumps(other[other_key]))
        elif isinstance(old, str) and choice < 0.45:
            holder[key] = mutated(old.encode(), random).decode("utf-8", "replace")
        else:
            holder[key] = _HOLE
        pool = _POOLS[1] if isinstance(old, str) and random.random() < 0.5 else random.choice(_POOLS)
        return json.dumps(root[0]).replace(f'"{_HOLE}"', random.choice(pool), 1)
    except (ValueError, RecursionError):
        return None


def _places(holder, depth=12):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if depth and isinstance(holder[key], dict | list):
            yield from _places(holder[key], depth - 1)
