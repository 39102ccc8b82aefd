"""C++ kernel names, cut down to what tells them apart."""

import re
from functools import lru_cache

_LOOKED_AT = 1000
_NOISE = re.compile(r"^void |(?<![\w)>}:])(?:\w{1,40}::)+")


@lru_cache(maxsize=4096)
def short_name(name: str) -> str:
    """Without the return type, namespaces and parameters."""
    if "::" not in name and not name.startswith("void "):
        return name[:_LOOKED_AT]
    text, depth = _NOISE.sub("", name[:_LOOKED_AT].replace("(anonymous namespace)::", "")), 0
    for place, char in enumerate(text):
        depth += (char == "<") - (char == ">")
        if char == "(" and not depth and place:
            return text[:place]
    return text or name
