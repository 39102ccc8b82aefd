"""Masks tokens, keys and passwords in a command line, before it is stored anywhere."""

import re
from collections.abc import Sequence

MASK = "***"

# The name must end in the word: --hf-token is a secret, --max-tokens and --tokenizer are not.
_NAME = (
    r"(?:token|secret|passw(?:or)?d|passphrase|credentials?|authorization|cookie"
    r"|(?:api|access|secret|private|auth|account|license|session|master|signing|encryption"
    r"|wandb|openai|anthropic|comet|neptune|hf|aws)"
    r"[-_.]?key(?:s|[-_]?id)?|secret[-_]?(?:string|value)|dbpass|pwd|(?-i:(?<=[a-z])(?:Key|Pass))"
    r"|(?<![a-z0-9])(?:key|pass|pw|pat|auth|sig|signature|bearer))"
)
_FLAG = re.compile(rf"--?[\w.-]{{0,200}}{_NAME}", re.IGNORECASE)
_KEY_LIST = r"--api[-_]?keys?"
"""Model servers take several keys after one option."""
_ASSIGNMENT = re.compile(rf"[\w.+-]{{0,200}}{_NAME}=", re.IGNORECASE)
_VALUE = r"""(?:"[^"]*"?|'[^']*'?|[^\s"'&;,}]+)"""
_SHELL_WORD = r"""(?:"[^"]*"?|'[^']*'?|\\.|[^\s"'])+"""
_READ_PAST_THE_CUT = 4
_INSIDE_TEXT = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[\w\s+/=\\]+",
        rf"((?<!\S)[\w.+-]{{0,60}}{_NAME}=){_SHELL_WORD}",
        r"(\b(?:bearer|basic) +)[\w.~+/=-]{8,}",
        rf"""({_NAME}["']?\s*[=:]\s*(?:(?:bearer|basic|token) +)?){_VALUE}""",
        rf"((?<![\w-])--?[\w.-]{{0,60}}{_NAME} +)(?!--){_SHELL_WORD}",
        # Nothing may be required after a shell word: failing there takes exponential time.
        rf"((?<![\w-]){_KEY_LIST} +){_SHELL_WORD}(?: +(?![-&|;<>]){_SHELL_WORD})*",
        r"(://[^\s/:@]*:)[^\s/]+(?=@)",
        r"(hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)[\w/-]+",
        r"(\bredis-cli (?:\S+ )*?-a )\S+",
        r"(://)[\w-]{20,}(?=@)",
        r"((?<!\S)(?:-u|--user)[ =][^\s:]+:)(?!\d+(?!\S))\S+",
        r"(\b(?:sshpass -p ?|wandb login (?:--\S+ )*|(?:mysql|mariadb)\w* (?:\S+ )*?-p))[^\s-]\S*",
        r"(\b(?:docker|podman) login (?:\S+ )*?-p ?)\S+",
    )
]
_WELL_KNOWN = re.compile(
    r"\b(?:hf_[A-Za-z0-9]{20,}|sk-[\w-]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}"
    r"|xox[abprs]-[\w-]{10,}|A[KS]IA[0-9A-Z]{16}|AIza[\w-]{30,}|nvapi-[\w-]{20,}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
)


def masked_command(arguments: Sequence[str], length: int) -> str:
    """Arguments are masked whole first, then as text: `sh -c` packs a command into one."""
    # Masking is slow on megabytes, but a secret that the cut divides must still be recognised.
    reach = _READ_PAST_THE_CUT * length
    arguments = [argument[:reach] for argument in arguments[:length]]
    kept = []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        if _FLAG.fullmatch(before) and not argument.startswith("--"):
            kept.append(MASK)
        elif (name := _ASSIGNMENT.match(argument)) and before != "-c":
            kept.append(name[0] + MASK)
        else:
            kept.append(argument)
    text = " ".join(kept)[:reach]
    for pattern in _INSIDE_TEXT:
        text = pattern.sub(rf"\1{MASK}", text)
    return _WELL_KNOWN.sub(MASK, text)[:length]
