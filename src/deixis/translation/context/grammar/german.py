"""Gender in German: a noun's two forms, and the article and adjectives before it, in the case that they show."""

from typing import NamedTuple

import regex

from deixis.translation.context.dictionary import is_word, lemma_of
from deixis.translation.context.grammar.base import FEMININE, MASCULINE, NEUTER, Edits, Grammar, Rewrite, Target

NOMINATIVE, ACCUSATIVE, DATIVE, GENITIVE = range(4)
_ADJECTIVE = regex.compile(r"(.{2,}?)(e[mnrs]?)")
_LAST_BACK_VOWEL = regex.compile(r"(?i)(?:a(?=u)|(?<![ae])u|[ao])(?=u?[^aeiouäöü]*(?:e[rl]?)?$)")
_UMLAUTS = str.maketrans("aouAOU", "äöüÄÖÜ")
_NO_UMLAUTS = str.maketrans("äöüÄÖÜ", "aouAOU")
_LONGEST_PHRASE = 8
_LONGEST_WORD = 60


class _Noun(NamedTuple):
    prefix: str  # of a compound
    masculine: str  # for a noun that declines as an adjective, both forms are its stem
    feminine: str
    gender: str | None  # as it is written; None for such a noun
    is_declined: bool = True  # not so "CEO", whose article alone shows a gender


class _Determiner(NamedTuple):
    declension: str  # that it gives the adjectives after it
    forms: dict[str, list[str]]  # by gender and case


class German(Grammar):
    def __init__(self, language: str) -> None:
        super().__init__(language)
        self._weak_noun = regex.compile(self.rules["weak_nouns"])
        self._adjective_stem = regex.compile(self.rules["adjective_stems"])
        self._determiners: dict[str, _Determiner] = {}
        for entry in self.rules["determiners"]:
            for stem in entry["stems"]:
                forms = {gender: [stem + ending for ending in entry[gender]] for gender in (MASCULINE, FEMININE)}
                self._add_determiner(entry["declension"], forms)
        for masculine, feminine in self.rules["contractions"].items():
            self._add_determiner("weak", {MASCULINE: ["", "", masculine, ""], FEMININE: ["", "", feminine, ""]})

    def _add_determiner(self, declension: str, forms: dict[str, list[str]]) -> None:
        for form in filter(None, forms[MASCULINE] + forms[FEMININE]):
            self._determiners[form] = _Determiner(declension, forms)

    def may_be_noun(self, target: Target, index: int) -> bool:
        is_last_part = not target.is_hyphen(index + 1)
        is_of_age = target[index].startswith("jährig") and not target.is_capitalised(index + 1)  # a model's misspelling
        return (target.is_capitalised(index) or is_of_age) and is_last_part and target[index] not in self._determiners

    def has_one_gender(self, noun: str) -> bool:
        return self.singular(noun).lower().endswith(tuple(self.words["one_gender"]))

    def singular(self, noun: str) -> str:
        return lemma_of(noun, self.language)

    # Nouns.

    def _parse(self, word: str) -> _Noun | None:
        """By the longest last part of the word that has both forms."""
        if len(word) > _LONGEST_WORD or self.has_one_gender(word):
            return None
        if word in self.words["common"]:
            return _Noun("", word, word, None, is_declined=False)
        word = word.capitalize()
        for cut in range(len(word) - 3):
            noun = self._parse_simple(word[cut:].capitalize())
            if noun and (not cut or self._is_first_part(word[:cut].lower())):
                return noun._replace(prefix=word[:cut])
        return None

    def _parse_simple(self, word: str) -> _Noun | None:
        lemma = self.singular(word)
        for masculine, feminine in self.rules["irregular"]:
            if masculine in (word, lemma) or feminine in (word, lemma, word.removesuffix("nen")):
                return _Noun("", masculine, feminine, MASCULINE if masculine in (word, lemma) else FEMININE)
        if (adjective := _ADJECTIVE.fullmatch(word)) and adjective[1] in self.words["adjectival"]:
            return _Noun("", adjective[1], adjective[1], None)
        if not is_word(word, self.language):
            return None
        if word.endswith(("in", "innen")) and not word.endswith("ein"):
            feminine = word.removesuffix("nen")
            stem = feminine[:-2]
            for masculine in (self.singular(stem + "e"), stem + "er", stem, stem.translate(_NO_UMLAUTS)):
                if is_word(masculine, self.language) and self._feminine_of(masculine) == feminine:
                    return _Noun("", masculine, feminine, FEMININE)
        for masculine in (lemma, word):
            if feminine := self._feminine_of(masculine):
                return _Noun("", masculine, feminine, MASCULINE)
        return None

    def _feminine_of(self, masculine: str) -> str | None:
        for old, new in self.rules["feminine_endings"]:
            if masculine.endswith(old):
                stem = masculine.removesuffix(old)
                if feminine := self.first_known([stem + new, _with_umlaut(stem) + new]):
                    return feminine
        return None

    def _is_first_part(self, part: str) -> bool:
        """Of a compound: one word or two, perhaps with a linking sound."""
        if self._is_element(part):
            return True
        return any(self._is_element(part[:cut]) and self._is_element(part[cut:]) for cut in range(3, len(part) - 2))

    def _is_element(self, part: str) -> bool:
        if part in self.words["prefixes"]:
            return True
        stems = (part, part.removesuffix("s"), part + "e", part + "en")
        return len(part) > 2 and bool(self.first_known([*stems, *map(str.capitalize, stems)]))

    def _declined(self, noun: _Noun, gender: str, case: int, is_plural: bool) -> str:
        lemma = noun.feminine if gender == FEMININE else noun.masculine
        if is_plural:
            form = self._plural(lemma, case)
        elif gender == FEMININE or case == NOMINATIVE:
            form = lemma
        elif self._weak_noun.search(lemma):
            form = lemma + ("n" if lemma.endswith(("e", "r")) else "en")
        elif case == GENITIVE:
            form = lemma + ("es" if lemma.endswith(("s", "z", "t", "nn")) else "s")
        else:
            form = lemma
        return _joined(noun.prefix, form)

    def _plural(self, lemma: str, case: int) -> str:
        if lemma in self.rules["plurals"]:
            plural = self.rules["plurals"][lemma]
        elif lemma.endswith("in"):
            plural = lemma + "nen"
        elif self._weak_noun.search(lemma) or lemma.endswith("or"):
            plural = lemma + ("n" if lemma.endswith(("e", "er", "ar")) else "en")
        elif lemma.endswith("er"):
            plural = lemma
        else:
            plural = self.first_known([_with_umlaut(lemma) + "e", lemma + "e", lemma + "s"]) or lemma
        return plural + "n" if case == DATIVE and plural.endswith(("e", "er")) else plural

    # Phrases.

    def noun_phrase(self, target: Target, index: int, gender: str, is_plural: bool) -> Rewrite | None:
        noun = self._parse(target.written(index))
        if noun is None:
            return None
        if is_plural:
            return self._plural_phrase(target, index, noun, gender)

        article, adjectives = self._modifiers(target, index)
        is_adjectival = noun.gender is None and noun.is_declined
        if is_adjectival:
            adjectives.append(index)
        cases = self._cases(target, article, adjectives, noun.gender or gender)
        if article is not None and noun.gender is None:
            cases = self._shown_cases(target, article, adjectives, gender, cases)
        if cases and noun.gender in (gender, None):
            return Rewrite()
        if article is not None and target[article] == "die" and self._is_plural(target.written(index), noun):
            return None  # the model has made several of one, and its verb will say so too
        other = MASCULINE if (noun.gender or gender) == FEMININE else FEMININE
        cases = cases or self._cases(target, article, adjectives, other)
        if not cases:  # the words before it are not its own
            article = None
            adjectives = [index] if is_adjectival else []
            cases = [NOMINATIVE]

        versions = []
        for case in cases:
            edits = {index: self._declined(noun, gender, case, is_plural)} if noun.is_declined else {}
            declension = "strong"
            if article is not None:
                determiner = self._determiners[target[article]]
                declension = determiner.declension
                edits[article] = determiner.forms[gender][case]
            for adjective in adjectives:
                stem = regex.sub("e[mnrs]?$", "", target.written(adjective))
                edits[adjective] = stem + self.rules["adjectives"][declension][gender][case]
            if edits not in versions:
                versions.append(edits)
        return Rewrite(versions[0], [*versions[1:], *self._relative_pronoun(target, index, gender)])

    def _is_plural(self, word: str, noun: _Noun) -> bool:
        """After "die"."""
        return noun.gender != FEMININE and word.endswith("en") and not noun.masculine.endswith("en")

    def _shown_cases(
        self, target: Target, article: int, adjectives: list[int], gender: str, cases: list[int]
    ) -> list[int]:
        """For a noun that shows no gender. "Der Vorsitzende" is a man, and "der Vorsitzenden" may be a woman."""
        if not adjectives:  # "Der CEO" that opens a sentence is its subject
            return [case for case in cases if case < DATIVE] if target.is_opening(article) else cases
        endings = self.rules["adjectives"][self._determiners[target[article]].declension][gender]
        return [case for case in cases if target[adjectives[-1]].endswith(endings[case])]

    def _plural_phrase(self, target: Target, index: int, noun: _Noun, gender: str) -> Rewrite:
        """Articles and adjectives show no gender in the plural."""
        rewrite = self._one_of(target, index, gender)
        if noun.gender not in (gender, None):
            plain, dative = (self._declined(noun, gender, case, True) for case in (NOMINATIVE, DATIVE))
            rewrite.add(Rewrite({index: plain}, [] if plain == dative else [{index: dative}]))
        return rewrite

    def _one_of(self, target: Target, noun: int, gender: str) -> Rewrite:
        """But the first word of "eine der Gründerinnen" does. After a preposition, "einer" is a woman already."""
        article, _ = self._modifiers(target, noun)
        if article is None or gender != FEMININE or not target[article].endswith("er"):
            return Rewrite()
        index = article - 1
        if target[index] == "einer" and target[index - 1] in self.words["prepositions"]:
            return Rewrite()
        forms = {"einer": "eine", "einen": "eine", "einem": "einer"}
        return Rewrite({index: forms[target[index]]} if target[index] in forms else {})

    def _cases(self, target: Target, article: int | None, adjectives: list[int], gender: str) -> list[int]:
        """Those in which a noun of this gender could have these words before it."""
        if article is not None:
            forms = self._determiners[target[article]].forms[gender]
            return [case for case, form in enumerate(forms) if form == target[article]]
        if not adjectives:
            return [NOMINATIVE]
        endings = self.rules["adjectives"]["strong"][gender][:GENITIVE]
        if gender == FEMININE and target[min(adjectives) - 1] not in self.words["prepositions"]:
            endings = endings[:DATIVE]  # with no preposition, -er is the masculine nominative
        return [case for case, ending in enumerate(endings) if target[adjectives[0]].endswith(ending)]

    def _modifiers(self, target: Target, noun: int) -> tuple[int | None, list[int]]:
        """The noun's article, if it has one, and its adjectives."""
        index = noun - 1
        while target.is_hyphen(index):
            index -= 2
        is_open_compound = index == 1 and target[0] in self._determiners  # "Ein Baseball Spieler"
        if target.is_capitalised(index) and (is_open_compound or target[index] in self.words["ranks"]):
            index -= 1
        elif self._is_foreign_modifier(target, index):
            index -= 2 if self._is_foreign_modifier(target, index - 1) else 1
        adjectives = []
        while self._is_adjective(target, index):
            adjectives.append(index)
            index -= 1
            if target[index] in (",", "und") and self._is_adjective(target, index - 1):
                index -= 1
            elif self._follows_adjective(target, index - 1):
                index -= 2
        if target[index] in self._determiners:
            return index, adjectives
        adjectives = [adjective for adjective in adjectives if target[adjective] not in self.words["adverbs"]]
        if not adjectives:
            return None, []

        # An adjective may have words of its own: "ein weltweit bekannter Autor", "ein in Bonn lebender Autor".
        for article in range(index - 1, max(noun - _LONGEST_PHRASE, -1), -1):
            between = range(article + 1, index + 1)
            if not all(target[other].isalnum() or self._follows_adjective(target, other) for other in between):
                break
            has_own_noun = any(map(target.is_capitalised, between))
            if target[article] not in self._determiners:
                continue
            if not has_own_noun:
                return article, adjectives + [other for other in between if self._is_adjective(target, other)]
            if target[article + 1] in self.words["prepositions"]:
                return article, adjectives
        return None, adjectives

    def _is_foreign_modifier(self, target: Target, index: int) -> bool:
        """As in "der Amasis Maler" and "zum Head Coach". With no article, it is a name: "war Roy Kommandant"."""
        if not target.is_capitalised(index):
            return False
        if is_word(target.written(index), self.language) and not is_word(target[index], "en"):
            return False
        before = index - 2 if target.is_capitalised(index - 1) and not target.is_opening(index - 1) else index - 1
        return target[before] in self._determiners and target[before - 1] != ","

    def _follows_adjective(self, target: Target, comma: int) -> bool:
        """As in "ein ausgebildeter, aber arbeitsloser Koch"."""
        return target[comma] == "," and target[comma + 1] == "aber" and self._is_adjective(target, comma - 1)

    def _is_adjective(self, target: Target, index: int) -> bool:
        """Only an adjective has forms in -em and -er."""
        match = _ADJECTIVE.fullmatch(target[index])
        if not match or target[index] in self.words["prepositions"]:
            return False
        follows_article = target[index - 1] in self._determiners and target[index - 2] != ","
        if target[index] in self._determiners:
            return follows_article and match[1] == "solch"
        if target.is_capitalised(index) and not target.is_opening(index):
            return match[1].endswith(("isch", "iert", "end"))
        stem = match[1]
        if is_word(stem + "em", self.language) or lemma_of(stem + "er", self.language) != stem + "er":
            return True
        if self._adjective_stem.search(stem):
            return True
        # The dictionary lacks some forms, as "loyaler", and some adjectives, as in "ein selbstgebildeter".
        has_known_stem = len(stem) > 3 and is_word(stem, self.language)
        if has_known_stem and lemma_of(target[index], self.language) == stem:
            return True
        return (has_known_stem or follows_article) and not is_word(target[index], self.language)

    def opening(self, target: Target, gender: str) -> Rewrite:
        """Only a salutation is declined: "Liebe Anna", "Sehr geehrter Herr Li"."""
        index = 1 if target[0] == "sehr" else 0
        stem = regex.sub("er?$", "", target[index])
        is_to_one = not target[index + 1].endswith(("innen", "damen", "herren"))
        if stem not in self.words["salutations"] or not target.is_capitalised(index + 1) or not is_to_one:
            return Rewrite()
        return Rewrite({index: stem + self.rules["adjectives"]["strong"][gender][NOMINATIVE]})

    # Pronouns.

    def _relative_pronoun(self, target: Target, noun: int, gender: str) -> list[Edits]:
        index = noun + 3 if target[noun + 2] in self.words["prepositions"] else noun + 2
        if target[noun + 1] != ",":
            return []
        options = []
        for masculine, feminine in self.rules["relative_pronouns"]:
            old, new = (masculine, feminine) if gender == FEMININE else (feminine, masculine)
            if target[index] == old:
                options.append({index: new})
        return options

    def feminine_options(self, target: Target, has_free_pronouns: bool) -> list[Edits]:
        options = []
        personal = {row[MASCULINE]: row[FEMININE] for row in self.rules["pronouns"]}
        for index in range(len(target)):
            word = target[index]
            if target[index + 1] == "," and target[index + 2] in ("der", "dessen"):
                options += self._relative_pronoun(target, index, FEMININE)
            if has_free_pronouns and word in personal:
                options.append({index: personal[word]})
            elif has_free_pronouns and regex.fullmatch("sein(e[mnrs]?)?", word) and target[index + 1].isalpha():
                options.append({index: word.replace("sein", "ihr")})
        return options

    def is_pronoun(self, target: Target, index: int, is_plural: bool) -> bool:
        is_polite = target.written(index) == "Sie" and not target.is_opening(index)
        is_listed = any(target[index] in row.values() for row in self.rules["pronouns"])
        return is_listed and not is_plural and not is_polite and not self.is_impersonal(target, index)

    def pronoun_forms(self, target: Target, index: int, is_plural: bool, is_subject: bool) -> dict[str, list[Edits]]:
        rows = [row for row in self.rules["pronouns"] if target[index] in row.values()]
        has_other_subject = not self.words["subjects"].isdisjoint((target[index - 1], target[index - 2]))
        is_joined = target[index - 1] in (",", "und", "oder", "aber", "dass", "ob", "weil", "wenn")
        row = rows[0] if is_subject and (is_joined or not has_other_subject) else rows[-1]  # "ich fand es kaputt"
        forms: dict[str, list[Edits]] = {}
        for gender in (MASCULINE, FEMININE, NEUTER):
            forms[gender] = [{}] if row[gender] == target[index] else [{index: row[gender]}]
        return forms


def _with_umlaut(stem: str) -> str:
    return _LAST_BACK_VOWEL.sub(lambda vowel: vowel[0].translate(_UMLAUTS), stem, count=1)


def _joined(prefix: str, noun: str) -> str:
    return prefix + noun.lower() if prefix else noun
