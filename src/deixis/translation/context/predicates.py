"""Which mentions of a sentence are said of another, and so name no new person.

In "Smith, a surgeon, became the director" both nouns *describe* the name. There are two questions. The word before a
noun phrase, its *link*, shows whether it is a predicate. The clause then shows its owner: an object, the subject, or a
possessor. A predicate with no owner in its sentence is *stranded*, and is left to `topic.py`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from deixis.translation.context.english import DETERMINERS, WORDS, is_adverb, is_content, is_finite, is_past, verb_lemma
from deixis.translation.context.person_nouns import person_noun
from deixis.translation.context.sentence import Sentence

if TYPE_CHECKING:
    from deixis.translation.context.mentions import Mention

_ARTICLES = ("a", "an", "the")
_NO_SUBJECTS = ("there", "it", "here", "this", "that", "where", "what")
_CONCESSIONS = ("while", "whilst", "when", "although", "though")  # "while a student, she ..."
_NON_FINITE = ("as", "of", "to", "for", "be", "been", "being", "become", "becoming", "remaining", *_CONCESSIONS)
_PASSIVES = ("made", "called", "named", "considered", "appointed", "elected")
_ASIDES = (",", "(", "—", "–")
_LISTING = ("and", "or", "but", ",", "/", "as", "to")
_IN_ADJUNCTS = WORDS["prepositions"] | DETERMINERS | WORDS["unreferable"] | WORDS["dates"] | {",", "years", "until"}
_FINITE_COPULAS = ("is", "was", "are", "were", "has", "had", "became", "becomes", "remains", "remained")
_DENIALS = frozenset(("not", "n't", "never"))
_NO_COMPLEMENT = WORDS["auxiliaries"] | WORDS["conjunctions"]
_LONGEST_ADJUNCT = 7


def link_of(sentence: Sentence, start: int) -> int:
    """The word that leads to the phrase at `start`: "was" in "was for many years a", "was no longer a"."""
    link = sentence.before(start)
    while True:
        if f"{sentence[link - 1]} {sentence[link]}" in WORDS["hedges_of_two"]:
            link = sentence.before(link - 1)
        elif sentence[link] in WORDS["hedges"]:
            link = sentence.before(link)
        else:
            return _copula_before_adjunct(sentence, link)


def _copula_before_adjunct(sentence: Sentence, end: int) -> int:
    """If an adjunct of time ends here. Otherwise `end` itself."""
    if sentence[end] in WORDS["prepositions"]:
        return end
    for index in range(end, end - _LONGEST_ADJUNCT, -1):
        word = sentence[index]
        if word in WORDS["copulas"] and word != "'s":
            return index
        if not (word in _IN_ADJUNCTS or word.isdigit() or is_adverb(word)):
            break
    return end


def introduces_predicate(sentence: Sentence, link: int) -> bool:
    word = sentence[link]
    if word == "as":
        return sentence[link - 1] not in ("such", "well")
    if word in _CONCESSIONS:
        return sentence[sentence.after(link)] in ("a", "an")
    if word == "of":
        return sentence[link - 1] in WORDS["posts"] or (sentence[link - 1] == "that" and _has_post(sentence, link))
    if word in ("to", "from", "for"):
        return verb_lemma(sentence[link - 1]) in WORDS["promoting"]
    if word == "'s":
        return sentence[link - 1] in ("he", "she")
    if word in _PASSIVES and sentence[sentence.before(link)] in WORDS["auxiliaries"]:
        return True
    if word in ("made", "makes", "make"):  # "she made a good teacher"
        return sentence[link + 1] in ("a", "an") and sentence[link + 2] in ("good", "great", "fine", "excellent")
    return word not in _PASSIVES and (word in WORDS["copulas"] or verb_lemma(word) in ("prove", "seem"))


def _has_post(sentence: Sentence, end: int) -> bool:
    return not WORDS["posts"].isdisjoint(sentence.words[:end])


def is_one_of(sentence: Sentence, mention: Mention) -> bool:
    """Whether it is the plural in "one of the founders"."""
    return mention.is_plural and sentence[mention.start - 2] == "one" and sentence[mention.start - 1] == "of"


class Predicate:
    """A noun that may be one, among the mentions of its sentence."""

    def __init__(self, sentence: Sentence, noun: Mention, earlier: Sequence[Mention], later: Sequence[Mention]) -> None:
        self.sentence = sentence
        self.noun = noun
        self.earlier = [other for other in earlier if other.head < noun.start]
        self.determiner = next((other for other in earlier if other.head == noun.start), None)  # "her" or "his"
        self.later = later
        self.link = self._link()
        self.is_bare = sentence[noun.start] not in DETERMINERS and "'s" not in sentence.words[noun.start : noun.head]
        verb = sentence.after(noun.head)
        self.has_verb = is_finite(sentence[verb]) and sentence[verb + 1] not in ("with", "by", "as", "for")
        self.is_introduced = introduces_predicate(sentence, self.link) and not self._opens_clause()

    def _link(self) -> int:
        sentence = self.sentence
        start = self.noun.start
        if is_one_of(sentence, self.noun):
            start -= 2
        while sentence.is_capitalised(self.noun.head) and self._continues_title(start):
            start -= 1
        link = link_of(sentence, start)
        is_compound = sentence[link] == "and" and is_content(sentence[link - 1]) and not person_noun(sentence[link - 1])
        if is_compound and sentence[start] not in DETERMINERS:
            wider = sentence.phrase_start(link - 1)  # "a track and field athlete"
            if sentence[wider] in ("a", "an"):
                return link_of(sentence, wider)
        return link

    def _continues_title(self, start: int) -> bool:
        """As in "the Order of Merit Visiting Professor"."""
        sentence = self.sentence
        if not sentence.is_capitalised(start) and sentence[start] not in ("of", "."):
            return False
        is_joining = sentence[start - 1] in ("of", ".") and sentence.is_capitalised(start - 2)
        return is_joining or sentence[start - 1] == "the" or (sentence.is_capitalised(start - 1) and start > 1)

    def _opens_clause(self) -> bool:
        """As in "she waited as the doctor wrote". Not so in "her work as a translator is known"."""
        sentence = self.sentence
        if not self.has_verb or sentence[self.link] not in ("as", *_CONCESSIONS):
            return False
        is_in_subject = sentence.before(self.link) >= 0 and not any(map(is_finite, sentence.words[1 : self.link]))
        is_in_subject &= sentence[self.noun.start] != "the"
        is_in_subject |= sentence[self.link - 2] in ("'s", "her", "his")
        return sentence[self.link] != "as" or not (is_in_subject or sentence[self.link - 1] in WORDS["posts"])

    def owner(self) -> Mention | None:
        """The mention that it is said of."""
        noun = self.noun
        if self.sentence[noun.head + 1] == "'s":
            return None
        following = self.later[0] if self.later and not noun.is_plural else None
        is_title = following and following.kind == "name" and following.start <= noun.head + 1
        if following and is_title and (following.is_certain or not self.is_introduced or self.link == 0):
            return following  # "the writer Isikoff", but not "served as Deputy Rehabilitator"
        if following and not self.is_introduced and self._is_named_by(following):
            return following
        if self.is_introduced:
            return self._object() or self._subject() or self._fronted_owner() or self._possessor()
        if self.sentence[self.link] == "/" and self.earlier and self.earlier[-1].head == self.link - 1:
            return self.earlier[-1]  # "the author/narrator"
        if self.has_verb:
            return None
        return self._named_object() or self._neighbour() or self._listed_owner() or self._fronted_owner()

    def _is_named_by(self, name: Mention) -> bool:
        """As in "the judge, Mrs Hale, left" and "our head of sales, Eva Roy, left". Not so a list, or a vocative."""
        sentence = self.sentence
        noun = self.noun
        is_full = len(name.names) > 1
        if name.kind != "name" or not (name.is_certain or is_full) or sentence[name.start - 1] != ",":
            return False
        between = sentence.words[noun.head + 1 : name.start - 1]
        is_complement = between[:1] in (["of"], ["for"], ["at"]) and not any(map(is_past, between))
        if between and not (is_complement and all(word.isalpha() and word not in _NO_COMPLEMENT for word in between)):
            return False
        if sentence[name.head + 1] == ",":
            is_vocative = sentence[name.head + 2] in ("please", "i", "we", "you")
            is_list = sentence[name.head + 2] in ("and", "or") or sentence.is_capitalised(name.head + 2)
            return not (is_vocative or is_list or sentence[self.link] == ",")
        if name.is_subject:  # the second comma is missing
            return is_full and (self.link < 0 or sentence.words[self.link - 1 : self.link + 1] == [",", "and"])
        return is_full and name.is_certain and sentence[name.head + 1] == "."

    def is_asserted_of(self, owner: Mention) -> bool:
        """Not so in "I am not my father", "I dressed as a boy", "I was like, man, ..." and "you could be king"."""
        sentence = self.sentence
        noun = self.noun
        is_denied = not _DENIALS.isdisjoint(sentence.words[max(self._verb(), 0) : noun.start])
        is_pretended = sentence[self.link] == "as" and verb_lemma(sentence[self.link - 1]) in WORDS["pretending"]
        is_exclaimed = (
            owner.kind == "speaker" and sentence[noun.head - 1] == "," and sentence[noun.head + 1] in (",", "!")
        )
        is_of_anyone = owner.kind == "listener" and sentence[self.link] not in ("are", "'re", "were", "you")
        is_supposed = sentence[owner.start - 1] == "if"
        return not (is_denied or is_pretended or is_exclaimed or is_of_anyone or is_supposed)

    def is_stranded(self) -> bool:
        """With no owner: "a stay as a professor". Only a post can lack an article: "since 1990 professor"."""
        sentence = self.sentence
        noun = self.noun
        if noun.is_plural or sentence[noun.head + 1] == "'s":
            return False
        if self.is_introduced:
            return self.link == 0 or sentence[self.link] in _NON_FINITE
        if self.has_verb:
            return self.is_bare and sentence[self.link] == "and"  # "the actor and singer lives"
        if sentence[self.link] == "such":
            return True
        if self.link < 0 and not sentence.has_finite_verb and not self.is_bare:  # "A poet, critic and editor."
            return sentence[noun.start] in ("a", "an") and sentence[noun.head + 1] in (",", "and", "of")
        is_called = sentence[self.link] in ("", ",") and sentence[noun.head + 1] in (",", ".", "!", "?")
        return self.is_bare and not is_called  # "Thank you, doctor."

    def is_of_a_thing(self) -> bool:
        """As in "the museum is the organiser" and "the firm acted as producer"."""
        sentence = self.sentence
        if not self.is_introduced or sentence[self.link] in _CONCESSIONS or sentence[self.noun.head + 1] == "'s":
            return False
        verb = self._verb()
        if sentence[self.link] == "as":
            verb = sentence.before(self.link)
        subject = sentence.before(verb)
        word = sentence[subject]
        if not (is_finite(sentence[verb]) and is_content(word)) or is_finite(word) or word.endswith("ing"):
            return False
        if sentence.is_capitalised(subject) and sentence[subject - 1] != "the":
            return False
        start = sentence.phrase_start(subject)
        is_person = any(other.head == subject for other in self.earlier) or word in WORDS["posts"]
        is_time = word in WORDS["unreferable"]  # "and the next year became a judge"
        return sentence[start] in ("the", "its") and not (is_person or is_time) and not sentence.is_prepositional(start)

    def _verb(self) -> int:
        """The first of the auxiliaries before the link."""
        verb = self.link
        while self.sentence[self.sentence.before(verb)] in WORDS["auxiliaries"]:
            verb = self.sentence.before(verb)
        return verb

    def _subjects(self) -> list[Mention]:
        return [other for other in self.earlier if other.is_subject and not other.describes]

    def _object(self) -> Mention | None:
        """As in "they know her as a teacher" and "he urged her to be one", but not "she replaced him as editor"."""
        sentence = self.sentence
        if sentence[self.link] not in ("as", "be", "become") or not self.earlier:
            return None
        is_infinitive = sentence[self.link - 1] == "to"
        end = self.link - 2 if is_infinitive else self.link - 1
        last = self.earlier[-1]
        if last.head != end or (last.is_subject and last.kind != "listener"):
            return None
        before = last.start - 1
        if sentence[before] == "by":
            return last if verb_lemma(sentence[before - 1]) in WORDS["succeeding"] else None
        if sentence.is_prepositional(last.start):
            return last if last.kind == "pronoun" else None
        verb = verb_lemma(sentence[before])
        if verb in WORDS["succeeding"]:
            return None
        is_plain = last.is_certain and not is_infinitive and not last.is_plural
        return last if is_plain or verb in WORDS["naming"] or not self._subjects() else None

    def _subject(self) -> Mention | None:
        sentence = self.sentence
        verb = self._verb()
        if sentence[sentence.before(verb)] in _NO_SUBJECTS and sentence[self.link] not in ("as", "of"):
            return None
        if sentence[sentence.before(verb)] == "who" and (antecedent := self._antecedent(sentence.before(verb))):
            return antecedent
        subjects = self._subjects()
        if sentence[verb - 1] == ",":  # not the subject of an aside: "among them, his wife says, was an officer"
            subjects = [other for other in subjects if not _opens_aside(sentence, other)]
        certain = [other for other in subjects if other.is_certain or is_finite(sentence[sentence.after(other.head)])]
        subject = (certain or subjects)[-1] if subjects else None
        return subject if subject and self._is_in_clause_of(subject, verb) else None

    def _antecedent(self, who: int) -> Mention | None:
        """The mention just before: "a man who", "Perry - who"."""
        end = who - 1
        while self.sentence[end] in (*_ASIDES, "-"):
            end -= 1
        last = next((other for other in self.earlier if other.head == end), None)
        is_place = last and not last.is_certain and self.sentence.is_prepositional(last.start)
        return None if is_place else last

    def _is_in_clause_of(self, subject: Mention, verb: int) -> bool:
        """Not so in "I grew up there, and the cook was my aunt", where the copula has a subject of its own."""
        sentence = self.sentence
        if subject.kind in ("speaker", "listener") and "who" in sentence.words[subject.head : verb]:
            return False
        own_verb = sentence.after(subject.head)
        has_had_a_verb = own_verb < verb and (subject.kind not in ("name", "noun") or is_finite(sentence[own_verb]))
        before = sentence[sentence.before(verb)]
        is_joined = not before.isalpha() or before in WORDS["conjunctions"]
        is_joined |= before in WORDS["unreferable"] and "and" in sentence.words[verb - 4 : verb]  # "and that year was"
        return is_joined or not has_had_a_verb or sentence[verb] not in _FINITE_COPULAS

    def _fronted_owner(self) -> Mention | None:
        """As in "A gifted athlete, Heaney won" and "Having been a nurse, she knew"."""
        sentence = self.sentence
        is_opening = self.link < 0 or sentence.words[: self.link + 1] in (["once"], ["as", "well", "as"])
        if self.is_introduced:
            is_fronted = sentence[self.link] in _NON_FINITE or sentence[self.link] in _PASSIVES
        else:
            is_fronted = is_opening and sentence[self.noun.start] in ("a", "an")
        for other in self.later if is_fronted else ():
            is_possessor = sentence[other.head + 1] == "'s" or sentence[other.head] in ("her", "his")
            follows_comma = sentence[sentence.before(other.start)] == ","
            has_verb = is_finite(sentence[sentence.after(other.head)])
            is_listed = other.kind == "noun" and not has_verb and sentence[other.start] not in WORDS["definite"]
            if self.is_introduced and ((other.is_subject and not is_listed) or (follows_comma and is_possessor)):
                return other
            if follows_comma and other.kind != "noun" and (has_verb or is_possessor):
                between = sentence.words[self.noun.head + 1 : other.start]
                return None if WORDS["auxiliaries"].intersection(between) else other
        return None

    def _possessor(self) -> Mention | None:
        """As in "her career as a painter" and "Roy's dream was to be a pilot"."""
        sentence = self.sentence
        possessors = [other for other in self.earlier if other.kind == "pronoun" or sentence[other.head + 1] == "'s"]
        is_of_post = sentence[self.link] in _NON_FINITE or sentence[self.link - 1] in WORDS["posts"]
        return possessors[-1] if possessors and is_of_post else None

    def _named_object(self) -> Mention | None:
        """As in "it made Rowling the first author" and "they call her a hero"."""
        if self.determiner and verb_lemma(self.sentence[self.noun.start - 1]) in ("appoint", "elect", "name"):
            return self.determiner if self.sentence[self.noun.start] == "her" else None
        if not self.earlier or self.sentence[self.noun.start] not in _ARTICLES:
            return None
        last = self.earlier[-1]
        is_next = last.head == self.link and last.kind != "other"
        return last if is_next and verb_lemma(self.sentence[last.start - 1]) in WORDS["calling"] else None

    def _neighbour(self) -> Mention | None:
        """For an apposition, the next predicate of a list, or a question such as "Is she a doctor?"."""
        sentence = self.sentence
        word = sentence[self.link]
        is_possessed = sentence[self.noun.start] in WORDS["possessive"] - {"its"}
        # In "professor at Yale and editor", the place does not end the list.
        people = [other for other in self.earlier if other.is_certain or not sentence.is_prepositional(other.start)]
        for previous in [*self.earlier[-1:], *people[-1:]]:
            is_listed = word in _LISTING and (word != "to" or sentence[previous.start - 1] == "from")
            is_predicate = previous.kind == "noun" and (previous.describes or previous.is_stranded)
            if is_listed and is_predicate and not is_possessed:
                return previous.describes or previous
            if word in _ASIDES and previous.head == self.link - 1 and previous.kind not in ("listener", "other"):
                is_named = previous.kind == "name" and (previous.is_certain or previous.is_subject)
                if is_named or sentence[previous.start] in WORDS["possessive"]:
                    return previous
            is_asked = previous.head == self.link and sentence[previous.start - 1] in ("is", "was", "am", "are", "were")
            if is_asked and (previous.is_subject or previous.kind == "name"):
                return previous
        return None

    def _listed_owner(self) -> Mention | None:
        """Of a list with more between its parts: "a reporter for the Times and a poet"."""
        predicates = [other for other in self.earlier if other.kind == "noun" and other.describes]
        if not predicates or self.sentence[self.link] != "and" or self.sentence[self.noun.start] not in ("a", "an"):
            return None
        since = [other for other in self.earlier if other.head > predicates[-1].head]
        return None if any(other.is_subject and other.is_certain for other in since) else predicates[-1].describes


def _opens_aside(sentence: Sentence, subject: Mention) -> bool:
    return sentence[subject.start - 1] == "," and is_finite(sentence[subject.head + 1])
