"""Who says "I" in a sentence, and who is its "you".

"I" is the labelled speaker, or else the narrator. "You" is whoever the sentence calls by a name or a title. Where just
two labelled speakers take turns, it is also the other one. A quotation is spoken by whoever its sentence says.
Otherwise, there and in an unlabelled subtitle, both may be anyone. The narrator of a letter is whoever signs it.
"""

import regex

from deixis.core.example import Example
from deixis.translation.context.cast import Cast
from deixis.translation.context.english import ENGLISH, PEOPLE
from deixis.translation.context.mentions import first_name_gender
from deixis.translation.context.people import FIRST_NAME, STATED, Evidence, Person
from deixis.translation.context.readings import GENDERS
from deixis.translation.context.sentence import quotation

_CALLED = r"(?P<word>[\p{L}'’]+)(?:\.? \p{Lu}[\w-]+){0,2}"
_VOCATIVE = regex.compile(
    rf"""(?:^|[.!?]\ )\W{{0,8}} (?-x:{_CALLED}) ,(?=\ (?i:{ENGLISH["vocatives"]["follows"]})\b)
    | (?:^|[.!?]\ )\W{{0,8}} (?P<greeting>(?i-x:{ENGLISH["vocatives"]["greetings"]})),?\ (?-x:{_CALLED}) (?:[,.!?:]|$)
    | \b(?i:you)\b[^.!?,]{{0,200}},\ (?-x:{_CALLED}) (?:[.!?]|$)""",
    regex.VERBOSE,
)
_SAYS = ENGLISH["vocatives"]["says"]
_SAYER = rf"(?:(?i:my|his|her|the) )?{_CALLED}"
_QUOTATION = regex.compile(r'["“][^"“”]*["”]?')
_ATTRIBUTION = regex.compile(rf'" ?(?:{_SAYER} (?:{_SAYS})\b|(?:{_SAYS}) {_SAYER})|^{_SAYER} (?:{_SAYS})[,:] ?"')
_CLOSING = regex.compile(rf"(?i:{ENGLISH['vocatives']['closings']})[,.!]?(?:\s+|$)")
_SIGNATURE = regex.compile(rf"(?=\p{{Lu}}){_CALLED}")


class Dialogue:
    """The turns of one document, so far."""

    def __init__(self, cast: Cast) -> None:
        self._cast = cast
        self._labels: list[str] = []  # of the first three speakers
        self._first_listener = Person()  # the narrator's reader, or whoever will answer the first speaker
        self._is_closed = False  # the sentence before was "Kind regards," or the like
        self._last_called: tuple[Example, Evidence] | None = None
        self._last_quoted: tuple[Example, Evidence | None] | None = None

    def parties(self, example: Example, sentence: str) -> tuple[Person, Person]:
        """The speaker and the listener of the next sentence, which is one of the example's."""
        is_quoted = any(mark in example.source for mark in '"“”') or example.source.startswith(("-", "–", "—"))
        called, is_greeted = _called(sentence)
        if called:
            self._last_called = example, called
        elif self._last_called and self._last_called[0] is example and not is_quoted:  # for the rest of the segment
            called = self._last_called[1]
        if is_quoted or (example.seconds and not example.speaker):
            return Person(is_speaker=True, own_evidence=self._quoted(example, sentence)), Person(own_evidence=called)
        label = example.speaker or ""
        speaker = self._cast.speaker(label)
        if not label:
            self._read_signature(sentence, speaker)
        listener = self._listener(label, speaker)
        if called and not (label or is_greeted):  # a story may call someone else in every line
            return speaker, Person(own_evidence=called)
        listener.learn(called)
        return speaker, listener

    def _quoted(self, example: Example, sentence: str) -> Evidence | None:
        """The gender of whoever is quoted, as in '"I am ready," Anna said'. They speak until the segment ends."""
        sayers = [match["word"] for match in _ATTRIBUTION.finditer(_QUOTATION.sub('"', sentence))]
        if sayers or not self._last_quoted or self._last_quoted[0] is not example:
            self._last_quoted = example, _gender_of(sayers[0], sentence) if len(sayers) == 1 else None
        is_speech = bool(sayers) or sentence.startswith(('"', "“"))
        return self._last_quoted[1] if is_speech else None

    def _read_signature(self, sentence: str, narrator: Person) -> None:
        """It ends a letter, so that the next "I" and "you" are other people."""
        closing = _CLOSING.match(sentence)
        rest = sentence[closing.end() :] if closing else sentence
        is_signed = self._is_closed or (closing is not None and "regards" in closing[0].lower())
        if is_signed and (signature := _SIGNATURE.fullmatch(rest)):
            narrator.learn(_gender_of(signature["word"], sentence))
            self._cast.forget_speaker("")
            self._first_listener = Person()
        self._is_closed = closing is not None and not rest

    def _listener(self, label: str, speaker: Person) -> Person:
        if label and label not in self._labels and len(self._labels) < 3:
            self._labels.append(label)
            if len(self._labels) == 2:
                speaker.learn(self._first_listener.evidence)
                self._first_listener.members = (speaker,)
                self._first_listener.names = speaker.names
        if len(self._labels) == 2 and label:
            return self._cast.speaker(self._labels[1 - self._labels.index(label)])
        return self._first_listener if len(self._labels) < 2 else Person()


def _gender_of(called: str, sentence: str) -> Evidence | None:
    """From a pronoun, a noun, a title or a first name."""
    word = called.lower()
    for gender, pronoun in zip(GENDERS, ("she", "he"), strict=True):
        if word == pronoun or word in PEOPLE[gender] or word in PEOPLE[f"{gender}_marks"]:
            return Evidence(gender, STATED, quotation(called, sentence, len(sentence)))
    by_name = first_name_gender(word) if called.istitle() else None
    return Evidence(by_name, FIRST_NAME, f"the first name “{called}”") if by_name else None


def _called(text: str) -> tuple[Evidence | None, bool]:
    """The gender of whoever the text calls, as in "Anna, are you ready?"; and whether it greets them."""
    for match in _VOCATIVE.finditer(text):
        word = match["word"].lower().replace("’", "'")
        gender = next((gender for gender in GENDERS if word in ENGLISH["vocatives"][gender].split()), None)
        confidence = STATED if gender else FIRST_NAME
        if match["word"].istitle():
            gender = gender or first_name_gender(word)
        if gender:
            return Evidence(gender, confidence, quotation(match["word"], text, match.start())), bool(match["greeting"])
    return None, False
