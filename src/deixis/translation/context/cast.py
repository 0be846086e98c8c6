"""Who is who in a document.

`Cast` reads it a sentence at a time, and gives each mention a person: a known one with that name or noun, the
likeliest one for a pronoun, or a new one.
"""

from collections import deque
from collections.abc import Sequence

from deixis.translation.context.english import FIRST_NAMES, PEOPLE, WORDS
from deixis.translation.context.mentions import Mention, first_name_gender, is_object, mentions_in
from deixis.translation.context.people import FIRST_NAME, POST_IN_MAN, PRONOUN, STATED, Evidence, Person
from deixis.translation.context.predicates import is_one_of
from deixis.translation.context.sentence import Sentence, sentences_of
from deixis.translation.context.topic import Topic

_REMEMBERED = 200  # people; the one who was mentioned longest ago is forgotten first
_ALIASES = 12  # for each
_REACH = 2  # sentences, over which a pronoun can give a person a gender
_CLAUSE = 5  # words from a subject, within which an object is someone else
_LEAST_SALIENCE = -6.0
_THIRD_PERSON = ("name", "noun", "pronoun")


class Cast:
    """The people of one document, so far."""

    def __init__(self) -> None:
        self._people: deque[Person] = deque(maxlen=_REMEMBERED)  # the latest last
        self._speakers: dict[str, Person] = {}
        self._number = 0  # of the sentence being read
        self._topic = Topic()
        self._newcomer: Person | None = None  # the last sentence's only person, if a new one: "A cyclist fell"
        self._names: set[str] = set()  # of those who are surely people

    def speaker(self, label: str) -> Person:
        """The person behind a label such as "Anna", "MRS SMITH" or "customer"."""
        if label in self._speakers:
            return self._speakers[label]
        person = Person()
        for sentence in list(sentences_of(label.title()))[:1]:
            for mention in mentions_in(sentence):
                person = self._by_name(mention) or person
                self._add(person, mention, sentence)
        if person.own_evidence and not person.last_seen:
            person.own_evidence = person.own_evidence._replace(quotation=f"the speaker is “{label}”")
        if label and label.lower() not in person.aliases:
            person.names.append(label.lower())
        person.is_speaker = True
        if len(self._speakers) >= _REMEMBERED:
            del self._speakers[next(iter(self._speakers))]
        self._speakers[label] = person
        return person

    def forget_speaker(self, label: str) -> None:
        """Whoever has this label from now on is someone else."""
        self._speakers.pop(label, None)

    def read(self, sentence: Sentence, speaker: Person, listener: Person) -> dict[Mention, Person]:
        """Who each mention of the next sentence is."""
        self._number += 1
        mentions = mentions_in(sentence, self._names)
        people: dict[Mention, Person] = {}
        present = {"speaker": speaker, "listener": listener}
        for mention in mentions:
            root = mention.root
            if root not in people:
                people[root] = present.get(root.kind) or self._identify(root, sentence, mentions, people)
                self._add(people[root], root, sentence)
                self._see(people[root], root)
            if mention is not root:
                people[mention] = self._described(mention, sentence, people)
                self._add(people[mention], mention, sentence)
        people = {mention: people[mention] for mention in mentions}
        self._topic.read(sentence, people)
        self._newcomer = _newcomer_in(sentence, people)
        if any(mention.kind == "name" for mention in people):
            self._names = {name for person in self._people if person.is_certain for name in person.names}
        return people

    def _identify(
        self, mention: Mention, sentence: Sentence, mentions: Sequence[Mention], people: dict[Mention, Person]
    ) -> Person:
        known = None
        if mention.kind == "name":
            known = self._by_name(mention)
        elif mention.kind == "noun":
            known = self._by_noun(mention, sentence) or self._just_introduced(mention, sentence, mentions)
        elif mention.kind == "pronoun":
            known = self._by_pronoun(mention, sentence, mentions, people)
        elif sentence[mention.head] == "they":
            recent = [person for person in self._people if self._number - person.last_seen <= 1]
            known = next((person for person in reversed(recent) if person.is_plural and person.nouns), None)
        return known or Person(is_plural=mention.is_plural)

    def _described(self, mention: Mention, sentence: Sentence, people: dict[Mention, Person]) -> Person:
        """For a mention that is said of another."""
        root = mention.root
        person = people[root]
        if mention.kind == "name" and (namesake := self._by_name(mention)):
            person.learn(namesake.evidence)
        if mention.is_plural == root.is_plural:
            return person
        partners = [people[other] for other in people if other.head + 2 == root.start or root.head + 2 == other.start]
        if mention.is_plural and partners and "and" in (sentence[root.start - 1], sentence[root.head + 1]):
            group = Person(is_plural=True, members=(person, *partners))
        elif is_one_of(sentence, mention):  # "eine der Gründerinnen"
            return Person(is_plural=True, members=(person,))
        else:
            group = Person(is_plural=mention.is_plural)
        self._see(group, mention)
        return group

    def _by_name(self, mention: Mention) -> Person | None:
        """One with all of these names, or with some of them and no others. "Mr Li" is not "Mrs Li"."""
        names = set(mention.names)
        gender = mention.gender or (first_name_gender(mention.names[0]) if len(names) > 1 else None)
        for person in [*reversed(self._people), *self._speakers.values()]:
            known = set(person.names)
            if names and known and (names <= known or known <= names) and person.can_be(gender):
                return person
        return None

    def _by_noun(self, mention: Mention, sentence: Sentence) -> Person | None:
        is_definite = sentence[mention.start] in WORDS["definite"] | WORDS["possessive"]
        if not is_definite or not WORDS["contrasting"].isdisjoint(sentence.words[mention.start : mention.head]):
            return None
        for person in reversed(self._people):
            is_alike = mention.post in person.nouns and person.is_plural == mention.is_plural
            if is_alike and person.last_seen < self._number and person.can_be(mention.gender):
                return person
        return None

    def _just_introduced(self, mention: Mention, sentence: Sentence, mentions: Sequence[Mention]) -> Person | None:
        """For the woman of "A cyclist fell. The woman was hurt", unless the text has had another woman."""
        if mention.noun not in PEOPLE["plain"] or sentence[mention.start] != "the" or not mention.is_subject:
            return None
        person = self._newcomer
        if not person or person.evidence or person.is_plural != mention.is_plural:
            return None
        if any(other.kind == "pronoun" and is_object(sentence, other) for other in mentions):  # "The woman thanked him"
            return None
        recent = [other for other in self._people if self._number - other.last_seen <= _REACH]
        has_rival = any(other.evidence and other.evidence.gender == mention.gender for other in recent)
        return None if has_rival or any(other.noun in person.nouns for other in mentions) else person

    def _by_pronoun(
        self, mention: Mention, sentence: Sentence, mentions: Sequence[Mention], people: dict[Mention, Person]
    ) -> Person | None:
        if _is_told(mention, people, sentence):
            return None
        subjects = [other for other in people if other.is_subject and other.head < mention.head]
        subject = people[subjects[-1]] if subjects else None
        is_reflexive = sentence[mention.head].endswith("self") and subjects and subjects[-1].kind in _THIRD_PERSON
        if is_reflexive and subject and subject.can_be(mention.gender):
            return subject
        has_both_genders = len({other.gender for other in mentions if other.kind == "pronoun"}) > 1
        # In "Roy was his secretary" it is not Roy's.
        described = [people.get(other.root) for other in mentions if other.describes and other.start == mention.head]
        is_own = sentence[mention.head + 1] == "own"
        best = None
        least = _LEAST_SALIENCE
        for person in self._people:
            if person is subject and _is_other_than_subject(mention, subjects[-1], person, sentence):
                continue
            if person in described and not is_own:
                continue
            salience = self._salience(person, mention, has_both_genders)
            if salience is not None and salience > least:
                best = person
                least = salience
        return best

    def _salience(self, person: Person, pronoun: Mention, has_both_genders: bool) -> float | None:
        """How likely the pronoun is to mean the person. None if it cannot."""
        if person.is_plural or not person.can_be(pronoun.gender):
            return None
        distance = self._number - person.last_seen
        salience = -1.2 * min(distance, 6)
        if person.was_subject:
            salience += 1
        evidence = person.evidence
        if evidence and evidence.gender == pronoun.gender:
            return salience + 2 * evidence.confidence
        if distance > _REACH or person.is_speaker or not (person.is_certain or person.was_subject):
            return None
        if evidence:  # a pronoun outweighs a first name, where there is nobody else whom it could mean
            return salience - 4 if person.was_subject and not has_both_genders else None
        return salience if person.is_certain else salience - 1

    def _add(self, person: Person, mention: Mention, sentence: Sentence) -> None:
        """What the mention says of the person."""
        person.names += [name for name in mention.names if name not in person.names]
        if mention.noun and mention.is_certain and mention.post not in person.nouns:
            person.nouns.append(mention.post)
        del person.names[_ALIASES:]
        del person.nouns[:-_ALIASES]
        person.is_certain |= mention.is_certain and mention.kind != "other"
        if mention.gender:
            person.learn(Evidence(mention.gender, _confidence(mention), sentence.quoted(mention.gender_word)))
        elif len(mention.names) == 1 and mention.names[0] in FIRST_NAMES["also_surnames"]:
            return
        elif mention.names and (gender := first_name_gender(mention.names[0])):
            person.learn(Evidence(gender, FIRST_NAME, f"the first name “{mention.names[0].title()}”"))

    def _see(self, person: Person, mention: Mention) -> None:
        if mention.kind in ("speaker", "listener") or (mention.kind == "other" and not person.nouns):
            return
        person.was_subject = mention.is_subject or (person.was_subject and person.last_seen == self._number)
        person.last_seen = self._number
        if person in self._people:
            self._people.remove(person)
        self._people.append(person)


def _confidence(mention: Mention) -> float:
    if mention.kind == "pronoun":
        return PRONOUN
    return POST_IN_MAN if mention.noun in PEOPLE["also_of_women"] and mention.gender_word == mention.head else STATED


def _is_told(pronoun: Mention, people: dict[Mention, Person], sentence: Sentence) -> bool:
    """Whether it may be either of two, as in "the nurse told the patient that he could go"."""
    link = pronoun.head - 1 if sentence[pronoun.head - 1] in ("that", "if", "whether") else pronoun.head
    hearer = next((other for other in people if other.head == link - 1 and other.kind in ("noun", "name")), None)
    if not pronoun.is_subject or not hearer or sentence[hearer.start - 1] not in WORDS["addressing"]:
        return False
    teller = next((other for other in reversed(people) if other.is_subject and other.head < hearer.start), None)
    return teller is not None and teller.kind == "noun" and not (people[teller].evidence or people[hearer].evidence)


def _newcomer_in(sentence: Sentence, people: dict[Mention, Person]) -> Person | None:
    own = [mention for mention in people if mention.is_certain and not mention.describes]
    if len(own) != 1 or own[0].kind != "noun" or not own[0].is_subject:
        return None
    is_new = sentence[own[0].start] in WORDS["indefinite"]
    return people[own[0]] if is_new else None


def _is_other_than_subject(pronoun: Mention, subject: Mention, person: Person, sentence: Sentence) -> bool:
    """ "The doctor saw her" speaks of two people. Further off, "her" may well be a woman who is the subject."""
    is_far = pronoun.head - subject.head > _CLAUSE
    is_alike = person.evidence is not None and person.evidence.gender == pronoun.gender
    return is_object(sentence, pronoun) and not (is_far and is_alike)
