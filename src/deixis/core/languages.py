"""Checking language codes."""

import re

from deixis.core.errors import DeixisError, suggest

_ISO_639_1 = """aa ab ae af ak am an ar as av ay az ba be bg bi bm bn bo br bs ca ce ch co cr cs cu cv cy da de dv
dz ee el en eo es et eu fa ff fi fj fo fr fy ga gd gl gn gu gv ha he hi ho hr ht hu hy hz ia id ie ig ii ik io
is it iu ja jv ka kg ki kj kk kl km kn ko kr ks ku kv kw ky la lb lg li ln lo lt lu lv mg mh mi mk ml mn mr ms
mt my na nb nd ne ng nl nn no nr nv ny oc oj om or os pa pi pl ps pt qu rm rn ro ru rw sa sc sd se sg si sk sl
sm sn so sq sr ss st su sv sw ta te tg th ti tk tl tn to tr ts tt tw ty ug uk ur uz ve vi vo wa wo xh yi yo za
zh zu"""
CODES = frozenset(_ISO_639_1.split())
# What people type in place of a code: a country, a name, or a three-letter code.
_MEANT = {
    "cs": ("cz", "czech", "ces", "cze"),
    "da": ("dk", "danish"),
    "de": ("ge", "german", "deutsch", "deu", "ger"),
    "el": ("gr", "greek"),
    "en": ("us", "gb", "english", "eng"),
    "es": ("sp", "spanish", "spa"),
    "fr": ("french", "fra", "fre"),
    "it": ("italian", "ita"),
    "ja": ("jp", "japanese", "jpn"),
    "pt": ("portuguese", "por"),
    "uk": ("ua", "ukrainian"),
    "zh": ("cn", "chinese", "zho"),
}


def language_code(given: str) -> str:
    """A checked code in lower case: two letters, or three for a language with no such code; `pt-BR` is fine."""
    code = given.strip().lower().replace("_", "-")
    language = base_language(code)
    has_script = re.fullmatch(r"[a-z]{3}-[a-z]{4}", code)  # as in NLLB's zho_Hant
    meant = None if has_script else next((right for right, wrong in _MEANT.items() if language in wrong), None)
    if not meant and re.fullmatch(r"[a-z]{2,3}(-[a-z0-9]{2,8})*", code) and (len(language) == 3 or language in CODES):
        return code
    advice = suggest(meant or language[:2], CODES)
    if not advice.startswith("Did"):
        advice = "Use an ISO 639 code, such as en, de or fr."
    raise DeixisError(f"Unknown language code '{given}'. {advice}")


def base_language(code: str) -> str:
    return code.partition("-")[0]
