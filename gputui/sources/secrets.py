"""What may be kept and shown of a command line: no secrets, and for some, only its program."""

import re
from collections.abc import Sequence
from itertools import takewhile

MASK = "***"

# The name must end in the word: --hf-token is a secret, --max-tokens and --tokenizer are not.
_NAME = (
    r"(?:token|secrets?|passw(?:or)?ds?|passphrases?|passcode|credentials?|authorization|cookies?"
    r"|(?:api|access|auth|bearer|refresh|hf)[-_.]?tokens"
    r"|(?:api|access|secret|private|auth|account|license|session|master|signing|encryption|stream"
    r"|wandb|openai|anthropic|comet|neptune|hf|aws)"
    r"[-_.]?key(?:s|[-_]?id)?|secret[-_]?(?:string|value)|dbpass|pwd|(?-i:(?<=[a-z])(?:Key|Pass))"
    r"|(?<![a-z0-9])(?:key|pass|pw|pat|auth|sig|signature|bearer|creds?|jwt|otp|psk))"
)
_KEY_LIST = r"--(?:api[-_]?keys?|(?:api|access|auth)[-_]?tokens|secrets|passwords)"
"""Model servers take several keys after one option."""
_NOTIFY = r"--notify(?:-command)?"
"""gputui's own. Any part of such an address may be its secret, even the host."""
# The long patterns are compiled on first use, which a screen that only names programs is spared.
_FLAG = rf"(?i)--?[\w.-]{{0,200}}{_NAME}|{_NOTIFY}"
_ASSIGNMENT = rf"(?i)(?:[\w.+-]{{0,200}}{_NAME}|{_NOTIFY})="
_VALUE = r"""(?:"[^"]*"?|'[^']*'?|[^\s"'&;,}]+)"""
_SHELL_WORD = r"""(?:"[^"]*"?|'[^']*'?|\\.|[^\s"'])+"""
# A password may hold anything, so it runs to the last @. A web server's port is none.
_WEB_SERVER = r"(?:(?<=http://)|(?<=https://))(?:localhost|[\w-]+\.[\w.-]+):\d{1,5}[/?]"
_URL_USER = rf"://(?!\[|{_WEB_SERVER}|[\w.-]+:\d{{1,5}}(?:,|/\S*@sha256:))[^\s/:]*:"
_URL_ARGUMENT = re.compile(
    rf"\A((?:[\w.+-]+=)?[\w+:.-]+?{_URL_USER})(?!\d+[/\s]).+(?=@)", re.DOTALL
)
_READ_PAST_THE_CUT = 4
_SECRET_VARIABLE = rf"(?i)(?:{_NAME}|dsn|webhook|salt)(?![a-z])"
_LONGEST_VARIABLE = 4000
_INSIDE_TEXT = (
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[\w\s+/=\\]+",
    rf"((?<!\S)[\w.+-]{{0,60}}{_NAME}=){_SHELL_WORD}",
    rf"((?<![\w-]){_NOTIFY}(?:=| +))(?!--){_SHELL_WORD}",
    r"(\b(?:bearer|basic) +)[\w.~+/=-]{8,}",
    rf"""({_NAME}["']?\s*(?:=|:(?!:))\s*(?:(?:bearer|basic|token) +)?){_VALUE}""",
    rf"((?<![\w-])--?[\w.-]{{0,60}}{_NAME} +)(?!--){_SHELL_WORD}",
    # Nothing may be required after a shell word: failing there takes exponential time.
    rf"((?<![\w-]){_KEY_LIST} +){_SHELL_WORD}(?: +(?![-&|;<>]){_SHELL_WORD})*",
    rf"('[\w+:.-]+?{_URL_USER})[^']+(?=@)",
    rf'("[\w+:.-]+?{_URL_USER})[^"]+(?=@)',
    rf"({_URL_USER})(?:\S*\\ ){{0,9}}\S*(?=@)",
    r"((?<![^\s='\"])[\w.-]+:)(?!//)\S+(?=@(?:tcp|unix)\()",
    r"(\brtmp\w{0,2}://[^\s/]+/(?:[^\s/?]+[/?]|(?=[^\s/]*[\d_-])))[^\s'\"|]+",
    r"([?&]streamid=|-(?:srt_)?streamid +|-rtmp_playpath +)[^\s&]+",
    r"((?<!\S)--tokens[ =])(?![\d.,_e]+[kmb]?(?!\S)|-)\S+",
    r"(hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)[\w/-]+",
    r"(\bredis-cli (?:\S+ )*?-a )\S+",
    r"(://)[\w-]{20,}(?=@)",
    r"((?<!\S)(?:-u|--user)[ =][^\s:]+:)(?!\d+(?!\S))\S+",
    r"(\b(?:sshpass -p ?|wandb login (?:--\S+ )*|(?:mysql|mariadb)\w* (?:\S+ )*?-p))[^\s-]\S*",
    r"(\b(?:docker|podman) login (?:\S+ )*?-p ?)\S+",
)
_WELL_KNOWN = re.compile(
    r"\b(?:hf_[A-Za-z0-9]{20,}|sk-[\w-]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}"
    r"|xox[abprs]-[\w-]{10,}|A[KS]IA[0-9A-Z]{16}|AIza[\w-]{30,}|nvapi-[\w-]{20,}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
)
_WEB_ADDRESS = re.compile(r"(\b(?:https?|wss?|rtsps?|srt)://[^\s/?#]*)(\S+)", re.IGNORECASE)
_WORD = re.compile(r"[\w-]{16,}", re.ASCII)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_CHANGE_OF_KIND = re.compile(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])")
_BEFORE_A_REVISION = "/resolve/", "/blob/", "/tree/", "/commit/", "/archive/", ".git@", "sha256:"

_WINDOWS_PROGRAM = re.compile(
    r"[A-Za-z]:\\Program Files(?: \(x86\))?\\[\w \\]*?\\[\w.-]+\.exe(?!\S)", re.IGNORECASE
)
_INTERPRETER = re.compile(
    r"(?:pythonw?|pypy|node|julia|ruby|perl|rscript|lua|(?:ba|da|z)?sh)[\d.]*(?:\.exe)?", re.I
)
_BARE_SWITCH = re.compile(r"-[bBEIOqsSuv]+")
"""Those of Python's options that take no value."""
_SCRIPT = re.compile(r".*\.(?:py|[cm]?js|jl|rb|pl|r|lua|sh)|.*/bin/[\w.-]+", re.IGNORECASE)


def masked_command(arguments: Sequence[str], length: int) -> str:
    """Arguments are masked whole first, then as text: `sh -c` packs a command into one."""
    # Masking is slow on megabytes, but a secret that the cut divides must still be recognised.
    reach = _READ_PAST_THE_CUT * length
    arguments = [argument[:reach] for argument in arguments[:length]]
    kept = []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        if _is_telling(before) and re.fullmatch(_FLAG, before) and not argument.startswith("--"):
            kept.append(MASK)
        elif before != "-c" and _is_telling(argument) and (name := re.match(_ASSIGNMENT, argument)):
            kept.append(name[0] + MASK)
        else:
            kept.append(_URL_ARGUMENT.sub(rf"\1{MASK}", argument))
    return masked_text(" ".join(kept)[:reach])[:length]


def _is_telling(text: str) -> bool:
    """Without such a word, the longest patterns cannot match, and need not be compiled."""
    return bool(re.search(rf"(?i){_NAME}|{_NOTIFY}", text))


def masked_variable(name: str, value: str) -> str:
    """Names are freer than options', so a telling word anywhere in one counts."""
    if name not in ("PWD", "OLDPWD", "SSH_AUTH_SOCK") and re.search(_SECRET_VARIABLE, name):
        return MASK
    return without_random_words(masked_text(value[:_LONGEST_VARIABLE]))


def masked_text(text: str) -> str:
    for pattern in _INSIDE_TEXT:
        if _NAME not in pattern or _is_telling(text):
            text = re.sub(pattern, rf"\1{MASK}", text, flags=re.IGNORECASE)
    text = _WEB_ADDRESS.sub(lambda url: url[1] + without_random_words(url[2]), text)
    return _WELL_KNOWN.sub(MASK, text)


def without_random_words(text: str) -> str:
    """A token with no telling name or prefix still reads unlike a word, or a model's name."""

    def judged(match: re.Match[str]) -> str:
        word = match[0]
        runs = ((len(run), len(_CHANGE_OF_KIND.findall(run))) for run in re.split("[-_]", word))
        is_random = _UUID.search(word) or any(
            changes >= 7 or (size >= 16 and changes >= 4 and re.search(r"\d", word))
            for size, changes in runs
        )
        is_revision = text.endswith(_BEFORE_A_REVISION, 0, match.start())
        return MASK if is_random and not is_revision else word

    return _WORD.sub(judged, text)


def program_name(command: str) -> str:
    """The script or module that an interpreter runs, else the executable; never an argument."""
    spaced = _WINDOWS_PROGRAM.match(command)
    words = [spaced[0], *command[spaced.end() :].split()] if spaced else command.split()
    name = _file_name(words[0]) if words else ""
    if not _INTERPRETER.fullmatch(name):
        return name
    match words[1 + len(list(takewhile(_BARE_SWITCH.fullmatch, words[1:]))) :]:
        case ["-m", module, *_] if name.lower().startswith("py"):
            return "ipykernel" if module == "ipykernel_launcher" else _file_name(module)
        case [script, *_] if not script.startswith("-") and _SCRIPT.fullmatch(script):
            return _file_name(script)
    return name


def _file_name(word: str) -> str:
    """A program that renames itself may put anything there."""
    path = re.split(r"://|[=?@(\[,;]", word)[0]
    return re.split(r"[/\\]", path)[-1].rstrip(":")
