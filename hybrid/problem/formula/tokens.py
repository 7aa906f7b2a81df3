"""A formula's text as tokens, with the signs of typography, LaTeX and other languages in one spelling."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from hybrid.problem.formula.readings import Reading


class Token(NamedTuple):
    kind: Literal[
        "number", "name", "word", "symbol", "stray", "end"
    ]  # a name has a value, and a word has none
    text: str
    spaced: bool = True  # from the token before it
    mark: str = ""  # the module, backslash or dot in front of it; for a name or a ·, how it was typed
    starts_line: bool = False


class _Slip(NamedTuple):
    pattern: str
    repair: str | Callable[[re.Match[str]], str]
    cause: str


_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺"
_LOWERED = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
_RAISED = str.maketrans(_SUPERSCRIPTS, "0123456789-+")
_SIGNS = {
    "-": "− – ‐ ‑",
    "*": r"× ∗ \times \ast",
    "·": r"⋅ \cdot",
    "/": r"÷ ∕ ⁄ \div",
    "<=": r"≤ ⩽ \le \leq \leqslant .le.",
    ">=": r"≥ ⩾ \ge \geq \geqslant .ge.",
    "<": r"\lt .lt.",
    ">": r"\gt .gt.",
    "==": ".eq.",
    "!=": r"≠ ~= /= \ne \neq .ne.",
    "&": r"&& ∧ \land \wedge .and.",
    " ∨ ": r"\lor \vee .or.",
    " ¬ ": r"\lnot \neg .not.",
    "|": r"∣ \vert \lvert \rvert",
    "||": r"‖ \| \Vert \lVert \rVert",
    r" \sqrt ": "√",
    " floor(": r"⌊ \lfloor",
    r" \ceil(": r"⌈ \lceil",
    "(": r"\{",
    ")": r"⌋ ⌉ \rfloor \rceil \}",
    " ": r"$ \, \; \: \! \quad \qquad \displaystyle \left \right \big \Big \bigg \Bigg \bigl \bigr \Bigl \Bigr"
    " \u200b \u2061 \u2062 \ufeff",
}
_PLAIN = {sign: plain for plain, signs in _SIGNS.items() for sign in signs.split()}
_PLAIN |= {sign.upper(): plain for sign, plain in _PLAIN.items() if sign.startswith(".")}
_SIGN = re.compile(
    "|".join(re.escape(sign) + "(?![A-Za-z])" * (sign[0] == "\\" and sign[-1].isalpha()) for sign in _PLAIN)
)
_START = r"(?<![\w.])"
_DIGITS = r"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)"
_REWRITES: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"\\\[(\w+)\]": lambda match: f" \\{match[1].lower()} ",  # Mathematica's \[Omega]
    r"\\(?:mathrm|rm|text)\s*\{\s*e\s*\}": " math.e ",
    r"\\(?:mathrm|mathit|operatorname|text)\s*\{\s*(\w+)\s*\}": r"\1 ",
    r"(?<=\w) _\{": "_{",
    r"_\{\s*(\w+)\s*\}": r"_\1 ",
    r"[·*]{2}": "**",
    r"\\[dt]frac": r"\\frac",
    r"\\frac\s*([0-9])\s*([0-9])": r"\\frac{\1}{\2}",
    r"\\\s|\.\.\.[ \t]*\r?\n|;\s*$": " ",  # a continued line, and the end of a statement
    f"[{_SUPERSCRIPTS}]+": lambda run: f"^({run[0].translate(_RAISED)})",
    r"(?<![0-9])(?<![0-9] )[¼-¾⅓-⅞]": lambda match: (
        f"({unicodedata.normalize('NFKC', match[0]).replace('⁄', '/')})"
    ),
    rf"{_START}({_DIGITS})\*\^([-+]?[0-9]+)": r"\1e\2",
    rf"{_START}[0-9]+(?:_[0-9]{{3}})+(?!\w)": lambda match: match[0].replace("_", ""),
    rf"{_START}([0-9]*+\.[0-9]*+(?:[eE][-+]?[0-9]+)?)_(?:[dw]p|8|real64)\b": r"\1",
}
_ESCAPES = {"\f": "f", "\t": "t", "\b": "b", "\r": "r", "\a": "a"}
_COMMA = "Write decimals with a point, and no sign between thousands."
_SLIPS = (
    _Slip(
        rf"{_START}[1-9][0-9]{{0,2}}(?:[,\s][0-9]{{3}})+(?![0-9])", lambda m: re.sub(r"\D", "", m[0]), _COMMA
    ),
    _Slip(rf"{_START}([0-9]+)(?:,|\{{,\}})([0-9]+)(?![0-9.])", r"\1.\2", _COMMA),
    _Slip(rf"{_START}({_DIGITS})\s+([eE][-+]?[0-9]+)", r"\1\2", "A number has no space before its exponent."),
    _Slip(rf"{_START}({_DIGITS})\s*[xX]\s*(?=10\s*\^)", r"\1*", "The sign of a product is *, not a letter."),
    _Slip(
        r"\f(?=rac[{0-9])|\x08(?=eta)|\r(?=ight[])|\\])|\a(?=lpha)"
        r"|(?<![-+*/^])\t(?=imes[ 0-9\\])|\t(?=(?:anh?|frac|ext)[{(^\\])",
        lambda match: f"\\{_ESCAPES[match[0]]}",
        "Double quotes have swallowed a backslash. LaTeX needs single ones in a file, and r'…' in Python.",
    ),
)
_FORTRAN = re.compile(rf"{_START}({_DIGITS})[dD]([-+]?[0-9]+)(?!\w|\.[0-9])")
_NAME = r"[^\W\d]\w*"
_ARGUMENTS = rf"\\?{_NAME}(?:\s*,\s*\\?{_NAME})*"
_HEADS = [
    rf"\s*(?P<name>\\?{_NAME})\s*(?:[(\[]\s*(?P<arguments>{_ARGUMENTS})\s*[)\]]\s*)?:?=(?!=)",
    rf"\s*@\s*\(\s*(?P<arguments>{_ARGUMENTS})\s*\)",
    rf"\s*lambda\s+(?P<arguments>{_ARGUMENTS})\s*:",
    rf"\s*(?:\(\s*)?(?P<arguments>{_ARGUMENTS})\s*(?:\)\s*)?->",
]
_MODULES = "np|numpy|jnp|torch|math|Math|scipy|sp|sympy|special|linalg|std|Base|ufl"
_TOKEN = re.compile(
    rf"(?P<number>{_DIGITS}(?:[eE][-+]?[0-9]+)?)"
    rf"|(?P<command>\\[A-Za-z]+(?:_[^\W_]+)?)"
    rf"|(?P<module>(?:(?:{_MODULES})(?:\.|::)(?=[^\W\d])){{0,3}})(?P<name>{_NAME})"
    r"|(?P<dot>\.?)(?P<symbol>\*\*|//|[<>=!]=|[-+*·/^()\[\]{},<>|&∨¬!~%?:])|\S"
)
_WORDS = {"and": "&", "or": "∨", "not": "¬", "if": "if", "else": "else"}


def tokens_of(text: str, names: Collection[str], reading: Reading) -> tuple[list[Token], list[str]]:
    """The tokens, and the arguments of a head such as V(x, y) =. One of `names` hides any other use of its word."""
    for slip in _SLIPS:
        if re.search(slip.pattern, text) and reading.choice(slip.pattern, slip.cause):
            reading.guess(slip.cause)
            text = re.sub(slip.pattern, slip.repair, text)
    text = _SIGN.sub(lambda match: _PLAIN[match[0]], text)
    for pattern, replacement in _REWRITES.items():
        text = re.sub(pattern, replacement, text)
    if _FORTRAN.search(text) and not reading.choice("d", "A d in a number may be Fortran's exponent."):
        text = _FORTRAN.sub(r"\1e\2", text)
    arguments: list[str] = []
    for pattern in _HEADS:
        if (head := re.match(pattern, text)) and head.groupdict().get("name") not in names:
            text, arguments = text[head.end() :], re.findall(r"\\?\w*[^\W_]", head["arguments"] or "")
    tokens: list[Token] = []
    for line in text.splitlines():
        found = [token for match in _TOKEN.finditer(line) for token in _read(match, names)]
        tokens += [token._replace(spaced=True, starts_line=True) for token in found[:1]] + found[1:]
    return tokens, arguments


def known_as(word: str, names: Collection[str]) -> str | None:
    """The name that `word` spells: V_0, V₀ and V0 are one, as are ω, \\omega and omega."""
    if word in names and "π" not in word:
        return word
    stem, bar, index = word.removeprefix("\\").replace("π", "pi").partition("_")
    stems = [stem]
    if word.startswith("\\"):
        with suppress(KeyError):
            case, letter = "CAPITAL" if stem[0].isupper() else "SMALL", stem.upper().removeprefix("VAR")
            stems.append(unicodedata.lookup(f"GREEK {case} LETTER {letter.replace('LAMBDA', 'LAMDA')}"))
    elif stem and (greek := re.fullmatch(r"GREEK (\w+) LETTER (\w+)", unicodedata.name(stem[0], ""))):
        letter = greek[2].replace("LAMDA", "LAMBDA")
        stems.append((letter.lower() if greek[1] == "SMALL" else letter.title()) + stem[1:])
    spellings = [each + bar + index for each in stems]
    for spelling in spellings:
        if spelling in names:
            return spelling
    plain = {spelling.translate(_LOWERED) for spelling in spellings}
    numbered = [re.fullmatch(r"(\D+?)_?([0-9]+)", spelling) for spelling in plain]
    alike = {f"{each[1]}{joint}{each[2]}" for each in numbered if each for joint in ("", "_")}
    found = [spelling for spelling in alike if spelling in names]
    return found[0] if len(found) == 1 else None


def _read(match: re.Match[str], names: Collection[str]) -> Iterator[Token]:
    spaced = match.string[match.start() - 1 : match.start()].isspace()
    word = match["command"] or match["name"]
    if match["number"]:
        yield Token("number", match[0], spaced)
    elif match["symbol"] == "·":
        yield Token("symbol", "*", spaced, "·")
    elif match["symbol"]:
        yield Token("symbol", "^" if match["symbol"] == "**" else match["symbol"], spaced, match["dot"])
    elif not word:
        yield Token("stray", match[0])
    elif match["module"]:
        yield Token("word", word, spaced, match["module"])
    else:
        for part in [word] if known_as(word, names) else filter(None, re.split("(π)", word)):
            if name := known_as(part, names):
                yield Token("name", name, spaced, part)
            elif part.lower() in _WORDS and part != "If":  # Mathematica's is a function
                yield Token("symbol", _WORDS[part.lower()])
            else:
                yield Token("word", part.removeprefix("\\"), spaced, "\\" * part.startswith("\\"))
            spaced = False
