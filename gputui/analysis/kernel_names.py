"""C++ kernel names, cut down to what tells them apart."""

import re
from functools import lru_cache

_LOOKED_AT = 1000
_IS_CPP = re.compile(r"^void |::|^\w+\((?:\)|[^()]*[,*])")
_CALL_OF_A_LAMBDA = re.compile(r"(?<=\})::operator\(\)\([^()]*\)(?: const)?(?=::)")
_NOISE = re.compile(r"^void |(?<![\w)>}:])(?:\w{1,40}::)+")


@lru_cache(maxsize=4096)
def short_name(name: str) -> str:
    """Without the return type, namespaces and parameters."""
    if not _IS_CPP.search(text := name[:_LOOKED_AT]):
        return text
    text = _CALL_OF_A_LAMBDA.sub("", text.replace("(anonymous namespace)::", ""))
    text, depth = _NOISE.sub("", text), 0
    for place, char in enumerate(text):
        depth += (char in "<{") - (char in ">}")
        if char == "(" and not depth and place:
            # SYCL's kernels are lambdas within a function, and differ only after its parameters.
            _, is_within, rest = text[place:].partition(")::{")
            return text[:place] + f"::{{{rest}" * bool(is_within and rest.endswith("}"))
    return text or name
