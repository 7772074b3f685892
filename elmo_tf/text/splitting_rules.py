"""Where tokens begin and end, as rewrites in RE2's notation that put spaces between them.

Python and a graph run the very same rewrites. They follow Unicode's rules for words (UAX #29),
except where the English models' corpus, the One Billion Word benchmark, says otherwise.
"""

from collections.abc import Mapping
from typing import NamedTuple

Rewrites = Mapping[str, str]  # Patterns and their replacements, in order.
_NONE: Rewrites = {}


class Rules(NamedTuple):
    """A tokenizer: the steps that a string goes through, before it is cut at spaces."""

    cleaning: Rewrites
    before: Rewrites
    token: str  # Spaces are put around each match. It sees no further than the next space.
    after: Rewrites
    skipped: str  # The class of the characters that these steps may drop.
    marks: Mapping[str, str] = _NONE  # Each of these characters is respelled.
    conventions: Rewrites = _NONE  # Further rewrites, of a task.
    only_if_raw: bool = False  # Whether a string that is tokenised already is only cleaned.
    normalises: bool = True  # To NFC, after cleaning. Only Python can.


# Classes of characters, without their brackets. The first has those at which str.split() splits.
SPACES = (
    r"\t-\r\x1c-\x20\x{85}\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}"
)
# Soft hyphens, marks of direction and the like. They change how a word is shown, not what it is.
INVISIBLE = r"\x{ad}\x{61c}\x{200e}\x{200f}\x{202a}-\x{202e}\x{2060}-\x{206f}\x{feff}"
# These are invisible too, but they shape the letter or the emoji before them.
JOINERS = r"\x{34f}\x{180e}\x{200c}\x{200d}\x{fe00}-\x{fe0f}\x{e0020}-\x{e007f}"
# Scripts without spaces, as the characters themselves, so that Python's `re` reads them too.
CHINESE, KANA = "\u3400-\u9fff", "\u3041-\u30ff"
SOUTHEAST_ASIAN = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese, Khmer

_LETTER = rf"[^\p{{Han}}{SOUTHEAST_ASIAN}\p{{Cc}}\p{{Co}}\pP\pS\pZ]"  # Or digit, accent or joiner.
# Rough classes, where they will do: too many of Unicode's own outgrow RE2's fast engine.
_SIGNS = r"{-\x{bf}\x{2000}-\x{206f}\x{20a0}-\x{20cf}\x{3000}-\x{303f}\x{ff00}-\x{ff20}"
_ALPHA, _LOWER = rf"[^\x00-@\[-`{_SIGNS}]", rf"[^\x00-`{_SIGNS}]"
_ALNUM = rf"(?:{_ALPHA}|\d)"
_APOSTROPHE = "['’]"
_CLITIC = f"{_APOSTROPHE}(?i:s|t|d|m|re|ve|ll)"
_ABBREVIATION = (
    r"(?:Mrs?|Ms|Messrs|Drs?|Prof|Rev|Hon|St|Mt|Jr|Sr|Sens?|Reps?|Gov|Gen|Lt|Sgt|Maj|Col|Capt|Adm"
    r"|Cpl|Brig|Pfc|Cmdr|Corp|Inc|Co|Ltd|Bros|Assn|Nos?|vs?|etc|[^\P{Lu}I])"  # Or an initial.
)
_WITHIN_WORD = r"[-\x{2010}\x{2011}&._\x{b7}\x{55a}-\x{55c}\x{55e}\x{5f4}'’]"
_WORD = rf"(?:\pN+(?:[.,:]\pN+)+|{_LETTER})(?:{_WITHIN_WORD}?{_LETTER})*"
_IN_ADDRESS = r"\w\x{c0}-\x{52f}"  # Latin, Greek and Cyrillic.
_IN_URL = r"[^ <>\"“”«»()\[\]\x{2013}\x{2014}\x{2026}\x{3001}-\x{303f}\x{ff01}-\x{ff20}]"
_TOKEN = "|".join(
    [
        r"(?i:https?://|ftp://|www\.|\w[\w.-]{0,63}\.(?:com|org|net|edu|gov|io|co|ly)/)"
        rf"(?:{_IN_URL}|\({_IN_URL}*\))*"
        rf"(?:{_ALNUM}|[/=#_-]|\({_IN_URL}*\))",
        rf"[{_IN_ADDRESS}][{_IN_ADDRESS}.+%-]{{0,63}}@[{_IN_ADDRESS}-]+(?:\.[{_IN_ADDRESS}-]+)+",
        rf"[@#][\d_]*\pL(?:{_LETTER}|_)*",  # @name, #tag
        rf"(?:{_ALPHA}\.|Ph\.)(?:{_ALPHA}\.)+\B(?:-{_ALNUM}+)*",  # U.S.
        rf"{_ABBREVIATION}\.\B",
        r'\p{Hebrew}+"\p{Hebrew}+',
        _WORD,  # 3.5, well-known, AT&T, м'ясо
        f"{_CLITIC} ",
        # Finding these words takes a dictionary. Sixteen letters are what a model reads of a token.
        f"[{SOUTHEAST_ASIAN}][{SOUTHEAST_ASIAN}{JOINERS}]{{0,15}}",
        r"\.\.\.|--",
        r"[\x{1f1e6}-\x{1f1ff}]{2}",  # A flag.
        # Any other character. An emoji keeps its tone of skin, and those that are joined to it.
        rf"[^ ](?:\x{{200d}}\pS|[\pM{JOINERS}\x{{1f3fb}}-\x{{1f3ff}}])*",
    ]
)

_CLOSING = "[\"'’”»)\\]]*"
_NO_LETTER = r"[^\pL\pM\pN]"

# `prose` rewrites typographic marks as the benchmark has them.
PLAIN_MARKS = {
    "\u2018\u2019\u201a\u201b\u2039\u203a": "'",
    "\u201c\u201d\u201e\u201f\u00ab\u00bb": '"',
    "\u2013": "-",
    "\u2014": "--",
    "\u2026": "...",
}

_WORDS = Rules(
    cleaning={
        f"[{INVISIBLE}]": "",
        r"[^\PZ ]|[\p{Cc}\x{200b}]": " ",
        f'(^|[ .,;:!?()"])[{JOINERS}]+': r"\1",  # Here they have nothing to shape.
    },
    before={
        # A full stop that is not the abbreviation's own: "Acme Inc." at the end, "No. It is."
        rf"(^|{_NO_LETTER})(?:({_ABBREVIATION})(\.\.|\.{_CLOSING} *$)|(Nos?)(\. *[^ \pN]))": (
            r"\1\2\4 \3\5"
        ),
        f"({_CLITIC})?({_CLITIC})($|{_NO_LETTER})": r" \1 \2 \3",  # can 't
    },
    token=_TOKEN,
    after={
        f" [{JOINERS}]+": " ",
        f"(?i)(^| )(n) +({_APOSTROPHE}t) ": r" \2\3 ",  # It came split, as in "do n't".
        rf" (?:([ODL])({_APOSTROPHE}\p{{Lu}})|([Oo])({_APOSTROPHE}clock))": r" \1\3 \2\4",
    },
    skipped=SPACES + INVISIBLE + JOINERS + r"\p{Cc}\x{200b}",
)

# `auto` takes a string for raw text if it has a sure sign, or else a mark that touches a word and
# none that stands free. Tokenised corpora have some of the latter, such as "Mr." and "Yahoo!".
_MARK = r"[,;:!?\x{589}\x{60c}\x{61b}\x{61f}\x{6d4}\x{964}\x{965}\x{1362}…]"  # Or a full stop.
_EMOJI = r"[\x{2600}-\x{27bf}\x{1f300}-\x{1f3fa}\x{1f400}-\x{1faff}]"
SURELY_RAW = "|".join(
    [
        f"{_ALPHA}{{2}}, ",
        rf"(^| ){_LOWER}{{2,}}[.!?]+{_CLOSING} *$",
        rf"(?i:[a-z]n{_APOSTROPHE}t|[a-z]{_APOSTROPHE}(m|re|ve))($|[ .,;:!?])",
        rf"(?i:\b(that|s?he|there|what|let)'s)\b|\bIt's\b|({_ALPHA}{{2}}|[^n ])’{_ALPHA}",
        rf'(^| )["“]{_ALPHA}[^"]*{_ALPHA}["”]|([a-z]|{_EMOJI}){_EMOJI}|{_EMOJI}[a-zA-Z]',
        rf"\x{{f0b}}{_ALPHA}{{1,8}}\x{{f0b}}",  # Tibetan marks its syllables, and has few spaces.
        rf"[{KANA}{CHINESE}{SOUTHEAST_ASIAN}\x{{3001}}-\x{{303f}}\x{{ff01}}-\x{{ff20}}]{{17}}",
    ]
)
TOUCHING_MARK = "|".join(
    [
        rf"({_ALNUM}|%){_CLOSING}({_MARK}+{_CLOSING}( |$)|\.+{_CLOSING} *$)",
        rf"({_ALPHA}{{4}}|\d\d|(^| ){_LOWER}{{2,}}){_CLOSING}\.+{_CLOSING} +[^ \d]",
        rf"({_ALNUM}{{2}}|[^n ]){_CLITIC}\b|\b[Oo]{_APOSTROPHE}([A-Z]|clock)",
        rf'(^| )["“‘„«(\[¿¡$£€]{_ALNUM}|{_ALNUM}["”»)\]%]( |$)',
        rf"(^| )'{_ALPHA}[^']*{_ALPHA}'( |$)|{_ALPHA}(—|…|--|\.\.\.){_ALPHA}",
    ]
)
FREE_MARK = rf"(^| )([.。，、]|{_MARK}|[!?]+|[\"()]|``|''|{_CLITIC}|n't)( |$)"

# How a task's data may differ from what `prose` gives. A name such as "auto+negation" adds these.
CONVENTIONS: dict[str, Rewrites] = {
    "negation": {r"(?i)(\pL)(n) +('t) ": r"\1 \2\3 "},  # do n't
    "whole_negation": {r"(?i)(n) +('t) ": r"\1\2 "},  # don't
    "whole_s": {r"([\pL\pN]) +('[sS]) ": r"\1\2 "},  # it's
    "whole_clitics": {r"(\pL) +('(?i:d|m|re|ve|ll)) ": r"\1\2 "},  # I'm
    "whole_names": {r" ([ODLo]) ('\pL)": r" \1\2"},  # O'Brien
    # RE2 cannot look ahead, so the second rewrite takes the hyphens that the first passes over.
    "hyphens": {r"([\pL\pN])-(\pL)": r"\1 - \2", r"( \pL)-(\pL)": r"\1 - \2"},  # well - known
    "quotes": {' " ([^"]*) " ': r" `` \1 '' "},  # `` Yes ''
    "brackets": {r" \( ": " -LRB- ", r" \) ": " -RRB- "},
    "curly_apostrophes": {r"'(\pL)": r"’\1"},
}

# The graphs of exports made by elmo-tf 0.1 split so, and their clients and servers must agree.
_LETTERS_1 = r"[^\p{Han}\pC\pP\pS\pZ]+"
_TOKEN_1 = (
    rf"(?:\pL\.){{2,}}|(?:\pN+(?:[.,:]\pN+)+|{_LETTERS_1})(?:[-&]?{_LETTERS_1})*"
    rf"|{_CLITIC}\b|\.\.\.|--|[^ ]\pM*"
)
_SPACES_1 = SPACES + r"\x00"
_WORDS_1 = Rules({f"[{_SPACES_1}]": " "}, {}, _TOKEN_1, {}, _SPACES_1, normalises=False)

RULES = {
    "auto": _WORDS._replace(marks=PLAIN_MARKS, only_if_raw=True),
    "words": _WORDS,
    "prose": _WORDS._replace(marks=PLAIN_MARKS),
    "words-0.1": _WORDS_1,
    "prose-0.1": _WORDS_1._replace(marks=PLAIN_MARKS),
}


def rules_of(tokenizer: str) -> Rules:
    name, *conventions = tokenizer.split("+")
    added = {p: r for convention in conventions for p, r in CONVENTIONS[convention].items()}
    return RULES[name]._replace(conventions=added)
