"""Finding the words of an English sentence that mention a person: names, nouns and pronouns.

`predicates.py` says which of them describe another, and `cast.py` who is meant beyond the sentence.
"""

from collections.abc import Container
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from deixis.translation.context.dictionary import is_word
from deixis.translation.context.english import (
    DETERMINERS,
    DEVICE,
    FIRST_NAMES,
    PEOPLE,
    WORDS,
    is_adverb,
    is_content,
    is_finite,
    is_past,
    is_plural,
    verb_lemma,
)
from deixis.translation.context.person_nouns import AGED, is_steerable, may_name_a_person, person_noun
from deixis.translation.context.predicates import Predicate, introduces_predicate, link_of
from deixis.translation.context.readings import GENDERS
from deixis.translation.context.sentence import Sentence

Kind = Literal["name", "noun", "pronoun", "speaker", "listener", "other"]  # "other" is we or they

_PRONOUNS = {
    **dict.fromkeys(("she", "her", "hers", "herself"), "feminine"),
    **dict.fromkeys(("he", "him", "his", "himself"), "masculine"),
}
_NO_HEADS = {"one", "other", "another", "family", "group", "crowd", "team", "figure", "couple", "youth", "human"}
_OTHER_SURNAMES = PEOPLE["surnames"] | PEOPLE["neutral"] - _NO_HEADS - {"someone", "somebody", "people"}
_BEFORE_INFINITIVES = WORDS["auxiliaries"] | {"let", "make", "makes", "made", "help", "helped", "see", "saw", "heard"}
_BEFORE_PREDICATES = WORDS["copulas"] | {"as", ","}
_TIMES = {"week", "weekend", "month", "year", "night"}
_LONGEST_ORGANISATION = 3  # words
_NAME_PARTICLES = ("de", "van", "von", "der", "da", "di", "del", "la", "le", "bin", "al")


@dataclass(eq=False)
class Mention:
    kind: Kind
    start: int  # the first word of its phrase
    head: int
    is_subject: bool = False
    is_plural: bool = False
    gender: str | None = None  # that it states
    gender_word: int = 0  # the word that states it
    noun: str = ""  # in the singular
    rank: str = ""  # the "co" of "co-pilot" or the "deputy" of "deputy mayor", who is not the pilot or the mayor
    names: tuple[str, ...] = ()  # in lower case
    is_certain: bool = True  # that it is a person: a bare capitalised word may be a place or a firm
    describes: "Mention | None" = None
    is_stranded: bool = False  # it is said of someone whom the sentence does not mention: "a stay as a professor"

    @property
    def post(self) -> str:
        return f"{self.rank} {self.noun}".lstrip()

    @property
    def root(self) -> "Mention":
        return self.describes.root if self.describes else self


def mentions_in(sentence: Sentence, known_names: Container[str] = ()) -> list[Mention]:
    """In order of their heads. `known_names`, in lower case, are names even where they are common words."""
    implied = _implied(sentence)
    mentions = [implied] if implied else []
    index = implied.head + 1 if implied else 0
    while index < len(sentence):
        mention = _pronoun(sentence, index) or _name(sentence, index, known_names) or _noun(sentence, index)
        if mention:
            mention.is_subject = mention.is_subject or _is_subject(sentence, mention)
            mentions.append(mention)
            index = mention.head
        index += 1
    for position, mention in enumerate(mentions):
        if mention.kind in ("name", "noun"):
            earlier = [other for other in mentions[:position] if _is_kept(other)]
            later = [other for other in mentions[position + 1 :] if other.kind != "noun" or other.is_certain]
            _link(sentence, mention, earlier, later)
    return [mention for mention in mentions if _is_kept(mention)]


def _link(sentence: Sentence, mention: Mention, earlier: list[Mention], later: list[Mention]) -> None:
    """To the mention that it describes, if there is one."""
    if mention.kind == "name":
        described = _named(sentence, mention, earlier)
    else:
        predicate = Predicate(sentence, mention, earlier, later)
        if predicate.is_of_a_thing():
            mention.is_certain = False
            return
        described = predicate.owner()
        mention.is_stranded = not described and predicate.is_stranded()
        if described and mention.gender and not predicate.is_asserted_of(described.root):
            return
        if described and described.root.kind == "pronoun":  # "she is the father of the field"
            mention.gender = None
    if described and described.root is not mention:
        mention.describes = described
        described.is_certain |= mention.is_certain and described.kind == "name"
        described.is_subject |= mention.is_subject and mention.head + 1 == described.start


def is_object(sentence: Sentence, pronoun: Mention) -> bool:
    """Not so the "her" of "her book"."""
    word = sentence[pronoun.head]
    following = sentence[pronoun.head + 1]
    is_modifier = following.isdigit() or following in ("first", "only", "very", "other", "two", "three", "home")
    is_possessive = is_content(following) or is_modifier
    is_time = following in ("next", "last") and sentence[pronoun.head + 2] in WORDS["dates"] | _TIMES
    return word == "him" or (word == "her" and (is_time or not is_possessive))


def first_name_gender(name: str) -> str | None:
    return next((gender for gender in GENDERS if name in FIRST_NAMES[gender]), None)


def _is_kept(mention: Mention) -> bool:
    """A noun that is not listed counts only where it is said of someone: "she is a glazier"."""
    if mention.kind != "noun" or mention.is_certain:
        return True
    root = mention.root
    return root is not mention and (root.is_certain or root.kind == "name") and root.kind != "other"


def _is_subject(sentence: Sentence, mention: Mention) -> bool:
    if mention.kind == "name" and mention.start == 1 and len(mention.names) > 1:  # "At Yale Roy was a student"
        return is_finite(sentence[sentence.after(mention.head)]) or sentence.is_subject(mention.start, mention.head)
    return mention.kind in ("name", "noun") and sentence.is_subject(mention.start, mention.head)


def _pronoun(sentence: Sentence, index: int) -> Mention | None:
    word = sentence[index]
    if word in _PRONOUNS:
        return Mention("pronoun", index, index, word in ("he", "she"), gender=_PRONOUNS[word], gender_word=index)
    is_numeral = word == "i" and sentence.is_capitalised(index - 1) and not sentence.is_opening(index - 1)
    if word in ("i", "me") and not is_numeral:  # as in "World War I"
        return Mention("speaker", index, index, word == "i")
    if word == "you":
        return Mention("listener", index, index, is_subject=True)
    if word in ("we", "they"):
        return Mention("other", index, index, is_subject=True, is_plural=True)
    return None


def _implied(sentence: Sentence) -> Mention | None:
    """The "I" of "Sorry!", and the "you" of "Ready?", "Be careful" and "Dear Anna". Its head is the opening word."""
    first = next((index for index, word in enumerate(sentence.words) if word.isalpha()), 0)
    head = sentence.after(first - 1)
    word, following = sentence[head], sentence[head + 1]
    is_greeting = word == "dear" and (_marked_gender(following) or first_name_gender(following))
    if is_greeting or (word == "be" and sentence[sentence.after(head)] in WORDS["states"]):
        return Mention("listener", head, head, is_subject=True)
    if word not in WORDS["states"] or is_content(following):
        return None
    if word == "sorry":
        return Mention("speaker", head, head, is_subject=True)
    if any(map(is_finite, sentence.words[head + 1 :])):  # "Tired, Roy went home."
        return None
    return Mention("listener" if "?" in sentence.words else "speaker", head, head, is_subject=True)


def _marked_gender(word: str) -> str | None:
    return next((gender for gender in GENDERS if word in PEOPLE[f"{gender}_marks"]), None)


def _is_name_word(sentence: Sentence, index: int) -> bool:
    word = sentence[index]
    is_initial = len(word) == 1 and sentence[index + 1] == "."
    if not sentence.is_capitalised(index) or word in WORDS["dates"] or word in PEOPLE["titles"]:
        return False
    return is_content(word) or is_initial


def _name(sentence: Sentence, start: int, known_names: Container[str]) -> Mention | None:
    if not _is_name_word(sentence, start):
        return None
    title = start - 2 if sentence[start - 1] == "." else start - 1
    gender = _marked_gender(sentence[title]) if sentence.is_capitalised(title) else None
    has_title = bool(gender) or sentence[title] in PEOPLE["titles"]
    if _is_place(sentence, start):
        return None
    is_certain = has_title or bool(first_name_gender(sentence[start]))
    is_known = sentence[start] in known_names and not sentence.is_capitalised(start + 1)
    if not (is_certain or is_known or _may_start_name(sentence, start)):
        return None

    end = start
    while True:
        is_joined = sentence[end + 1] in _NAME_PARTICLES or (len(sentence[end]) == 1 and sentence[end + 1] == ".")
        following = end + 2 if is_joined else end + 1
        if not _is_name_word(sentence, following) or (person_noun(sentence[following]) and not is_certain):
            break
        end = following
    if not is_certain and person_noun(sentence[end + 1]):  # "Newsweek writer"
        return None
    if sentence[start - 1] in ("the", "a", "an") and not has_title:
        return None
    names = tuple(word for word in sentence.words[start : end + 1] if len(word) > 1 and word not in _NAME_PARTICLES)
    if not names:
        return None
    first = title if has_title else start
    return Mention("name", first, end, gender=gender, gender_word=title, names=names, is_certain=is_certain)


def _is_place(sentence: Sentence, index: int) -> bool:
    """As in "in Sofia" and "Ballarat, Victoria"."""
    if sentence[index] not in FIRST_NAMES["also_places"] or sentence.is_capitalised(index + 1):
        return False
    follows_place = sentence[index - 1] == "," and sentence.is_capitalised(index - 2) and index > 2
    return follows_place or sentence[index - 1] in ("in", "at", "near", "of")


def _may_start_name(sentence: Sentence, index: int) -> bool:
    """A common word with a capital is a name only before its verb: "Cook was a teacher"."""
    word = sentence[index]
    if person_noun(word):
        return _is_noun_as_surname(sentence, index)
    if word in PEOPLE["heads"] and sentence[index + 1] == "of":
        return False
    previous = index - 1
    if _is_name_word(sentence, previous) and not sentence.is_opening(previous) and not person_noun(sentence[previous]):
        return False  # the rest of "the Royal Society"
    if sentence.is_opening(index) and is_word(word, "en"):
        has_clause = sentence[index + 1] == "," and (is_past(sentence[index + 2]) or sentence[index + 2] == "who")
        is_possessor = sentence[index + 1] == "'s" and not WORDS["posts"].isdisjoint(sentence.words[: index + 4])
        return not is_adverb(word) and (has_clause or is_possessor or is_finite(sentence[sentence.after(index)]))
    return True


def _is_noun_as_surname(sentence: Sentence, index: int) -> bool:
    """As in "Cook was a teacher", "Cook, a teacher, ..." and "she worked with Cook"."""
    word = sentence[index]
    is_role = word == person_noun(word) and is_steerable(word)
    if not (is_role or word in _OTHER_SURNAMES):
        return False
    previous, following = sentence[index - 1], sentence[index + 1]
    verb = sentence[sentence.after(index)]
    if previous in ("", ","):  # a caption drops its article too: "Surfer rides a wave"
        has_predicate = verb == "is" and sentence[sentence.after(index) + 1] in ("a", "an", "the")
        has_aside = following == "," and sentence[index + 2] in ("a", "an", "who")
        return verb == "was" or is_past(verb) or has_predicate or has_aside or (previous == "," and is_finite(verb))
    is_post = sentence.is_capitalised(index + 1) or following in ("of", "for")
    is_heading = sum(map(sentence.is_capitalised, range(len(sentence)))) > len(sentence) / 2
    return previous in ("with", "by", "that", "when", "while") and not is_post and not is_heading


def _noun(sentence: Sentence, index: int) -> Mention | None:
    word = sentence[index]
    noun = person_noun(word)
    if not (is_content(word) or noun == AGED) or word in _NO_HEADS:
        return None
    if not noun and not _may_end_phrase(sentence, index):
        return None
    start = sentence.phrase_start(index)
    if noun and (_is_adjective(sentence, start, index) or DEVICE.fullmatch(f"{sentence[index - 1]} {noun}")):
        return None
    if not noun and (_acts_as_a_person(sentence, start, index) or _leads_an_organisation(sentence, index)):
        noun = word
    if not (noun or _may_name_a_role(sentence, start, index)) or not _is_head(sentence, start, index):
        return None
    mention = Mention("noun", start, index, is_plural=is_plural(word), noun=noun or word, is_certain=bool(noun))
    modifiers = [sentence[index - 1], *word.split("-")[:-1]]
    mention.rank = next((modifier for modifier in modifiers if modifier in PEOPLE["ranks"]), "")
    for gender in GENDERS:
        if noun in PEOPLE[gender]:
            mention.gender = gender
            mention.gender_word = index
    for modifier in range(start, index):
        is_open = not mention.gender or noun in PEOPLE["also_of_women"]
        if is_open and "'s" not in sentence.words[modifier:index] and (marked := _marked_gender(sentence[modifier])):
            mention.gender = marked
            mention.gender_word = modifier
    return mention


def _may_end_phrase(sentence: Sentence, index: int) -> bool:
    """A quick test, which most words that are not listed fail."""
    following = sentence[index + 1]
    if may_name_a_person(sentence[index]) or _leads_an_organisation(sentence, index):
        return not is_content(following) or is_finite(following) or following.endswith("ing")
    return not is_content(following) and not _BEFORE_PREDICATES.isdisjoint(sentence.words[:index])


def _is_adjective(sentence: Sentence, start: int, head: int) -> bool:
    """As in "she is patient" and "a 19-year-old student". Not so in "he came as expert"."""
    if person_noun(sentence[head]) == AGED:
        following = sentence[head + 1]
        is_verb = is_past(following) or verb_lemma(following) in WORDS["acts"] | WORDS["human_acts"]
        return sentence[start] not in DETERMINERS or (is_content(following) and not is_verb)
    has_determiner = sentence[start] in DETERMINERS or "'s" in sentence.words[start:head]
    if sentence[head] not in PEOPLE["also_adjectives"] or has_determiner or sentence.is_capitalised(head):
        return False
    link = sentence.before(start)
    if sentence[link] == "and":  # "kind and patient", but "an author and intellectual"
        return not person_noun(sentence[link - 1])
    return sentence[head] == "accused" or sentence[link] in WORDS["auxiliaries"] or is_adverb(sentence[head - 1])


def _leads_an_organisation(sentence: Sentence, head: int) -> bool:
    """As in "the chair of the finance committee". Not so "the head of the queue"."""
    if sentence[head] not in PEOPLE["heads"] or sentence[head + 1] != "of":
        return False
    first = head + 3 if sentence[head + 2] in DETERMINERS else head + 2
    words = takewhile(is_content, sentence.words[first : first + _LONGEST_ORGANISATION])
    return sentence[head - 2] != "at" and not PEOPLE["organisations"].isdisjoint(words)


def _acts_as_a_person(sentence: Sentence, start: int, head: int) -> bool:
    """For a noun that is not listed: "the glazier retired", "a glazier who", "the 30-year-old glazier"."""
    if not may_name_a_person(sentence[head]) or sentence[start] not in ("a", "an", "the"):
        return False
    following = sentence[head + 2] if sentence[head + 1] == "," else sentence[head + 1]
    if sentence.is_prepositional(start) and following != "who":
        return False
    return following == "who" or (is_finite(following) and verb_lemma(following) in WORDS["human_acts"])


def _may_name_a_role(sentence: Sentence, start: int, head: int) -> bool:
    """For a noun that is not listed. Not so one that is said of an object: "she signed it as a covenant"."""
    word = sentence[head]
    if is_past(word) or is_adverb(word) or word.endswith("ing") or is_plural(word) or head in sentence.in_set_phrases:
        return False
    link = link_of(sentence, start)
    before = sentence[sentence.before(link)]
    has_article = sentence[start] in ("a", "an", "the")
    if sentence[link] == "as" and before in ("it", "this", "them"):
        return False
    if may_name_a_person(word) or person_noun(sentence[head - 1]) or word in PEOPLE["heads"]:
        is_beside = sentence[link] in ("", ",", "as") and sentence[start] in ("a", "an")
        if is_beside or sentence[link] == "and":
            return True
    if not introduces_predicate(sentence, link) and sentence[link] not in WORDS["appointing"]:
        return False
    if sentence[link] == "as":
        is_after_verb = not before.isalpha() or is_past(before) or before in WORDS["posts"] | WORDS["appointing"]
        return is_after_verb or (not has_article and sentence[head + 1] == "of")
    if has_article:
        return sentence[link] not in WORDS["appointing"] - WORDS["copulas"]
    return sentence[link] in WORDS["appointing"] or sentence[link] in ("of", "to")


def _is_head(sentence: Sentence, start: int, index: int) -> bool:
    """Not so the first noun of "student paper" or "assistant coach", nor a verb, as in "they judge"."""
    following = sentence[index + 1]
    previous = sentence[sentence.before(index)]
    is_verb = previous in ("i", "you", "we", "they", "he", "she", "will", "would", "can", "could", "should", "must")
    if is_verb or (previous == "to" and following in DETERMINERS):
        return False
    if f"{previous} {sentence[index]}" == "in chief":
        return False
    if person_noun(following) not in ("", AGED) and following not in _NO_HEADS and following != "laureate":
        return is_plural(following) and sentence[index + 2] in DETERMINERS  # "the teacher guides the class"
    if sentence[index].endswith("ist") and sentence.is_capitalised(index) and sentence.is_capitalised(index + 1):
        return bool(first_name_gender(following)) or not is_word(following, "en")  # not so "the Socialist Party"
    if not is_content(following) or is_plural(sentence[index]) or sentence.is_capitalised(index + 1):
        return True
    is_adjective = following.endswith(("ive", "ous", "ble", "ful")) and sentence.is_prepositional(index + 3)
    if is_adjective or following in WORDS["after_nouns"]:  # "a poet famous for", "a poet best known for"
        return True
    is_bare = sentence[start] not in DETERMINERS and start > 0 and not person_noun(sentence[start - 2])
    if is_plural(following) and is_bare:  # "of visitor activities"
        return False
    is_verb_next = is_finite(following) or following.endswith("ing") or is_adverb(following)
    return is_verb_next or sentence[start - 1] in _BEFORE_INFINITIVES - WORDS["copulas"]


def _named(sentence: Sentence, name: Mention, earlier: list[Mention]) -> Mention | None:
    """As in "I am Anna", "my name is Anna" and "the surgeon is Anna"."""
    link = name.start - 1
    if not name.is_certain or sentence[link] not in ("is", "was", "am", "'m") or sentence[name.head + 1] == "'s":
        return None
    if sentence[link - 2] == "my" and sentence[link - 1] == "name":
        return Mention("speaker", link - 2, link - 2)
    return earlier[-1] if earlier and earlier[-1].head == link - 1 else None
