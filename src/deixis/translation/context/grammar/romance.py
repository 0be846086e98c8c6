"""Gender in French, Spanish, Italian and Portuguese: nouns, determiners, adjectives on both sides, and predicates.

A language's file lists paradigms: the masculine and the feminine singular, then the two plurals. One that starts with a
hyphen is a set of endings, and holds for a word only if the dictionary has the forms. Any other is a word in itself.
"""

from collections.abc import Sequence

import numpy as np
import regex

from deixis.translation.context.dictionary import is_word
from deixis.translation.context.grammar.base import FEMININE, MASCULINE, Edits, Grammar, Rewrite, Target

_OF = ("de", "d'", "di")
_MOST_BEFORE = 3  # adjectives between a determiner and its noun
_LEAST_SHARE_OF_HEAD = 0.1
_FARTHEST_COPULA = 10  # words after its subject

_Paradigm = Sequence[str]


def _column(gender: str, is_plural: bool) -> int:
    columns = (2, 3) if is_plural else (0, 1)
    return columns[1] if gender == FEMININE else columns[0]


def _after_aside(target: Target, index: int) -> int:
    """Past the commas or brackets that open here, as after the name in "Roy, née à Lyon, est connue"."""
    closing = {",": ",", "(": ")"}.get(target[index])
    ends = [end for end in range(index + 1, len(target)) if target[end] == closing]
    return ends[0] + 1 if ends else index


class Romance(Grammar):
    def __init__(self, language: str) -> None:
        super().__init__(language)
        self._nouns = [row.split() for row in self.rules["nouns"]]
        self._adjectives = [row.split() for row in self.rules["adjectives"]]
        self._invariable = regex.compile(self.rules["invariable_adjectives"])
        self._doubtful = regex.compile(self.rules["may_be_verbs"])
        self._determiner_words = set()
        for masculine, feminine, *_ in self.rules["determiners"]:
            self._determiner_words |= {masculine, feminine}
        closed = ("function", "copulas", "adverbs", "boundaries")
        self._function_words = self._determiner_words.union(*(self.words[name] for name in closed))

    def may_be_noun(self, target: Target, index: int) -> bool:
        is_fixed = f"{target[index - 1]} {target[index]}" in self.rules.get("fixed_phrases", ())
        return target[index].isalpha() and target[index] not in self._function_words and not is_fixed

    def head_of(self, target: Target, index: int, shares: np.ndarray) -> int:
        if target[index] == self.rules["years"] and target[index - 2] in _OF and self.may_be_noun(target, index - 3):
            return index - 3  # "le jeune de 19 ans"
        before = index - 2 if target[index - 1] in _OF else index - 1
        if before < 0 or shares[before] < _LEAST_SHARE_OF_HEAD or not self.may_be_noun(target, before):
            return index
        if target[before] in self.words["before_nouns"] and before == index - 1:
            return index
        is_listed = target[before] in self.words["common"] or any(target[before] in row for row in self._nouns)
        return before if is_listed or self.names_a_role(target[before]) else index

    def has_one_gender(self, noun: str) -> bool:
        return self.singular(noun) in self.words["one_gender"]

    def singular(self, noun: str) -> str:
        noun = noun.lower()
        forms = [noun.removesuffix(old) + new for old, new in self.rules["singulars"] if noun.endswith(old)]
        return self.first_known(forms) or noun

    # Words.

    def _paradigm(self, word: str, rows: Sequence[_Paradigm], is_plural: bool, confirmed: int) -> _Paradigm | None:
        """The first that fits the word. The dictionary must have the first `confirmed` forms of a regular one."""
        columns = slice(2, 4) if is_plural else slice(0, 2)
        for row in rows:
            if not row[0].startswith("-"):
                if word in row[columns]:
                    return row
                continue
            for ending in row[columns]:
                forms = [word.removesuffix(ending[1:]) + other[1:] for other in row]
                if word.endswith(ending[1:]) and all(is_word(form, self.language) for form in forms[:confirmed]):
                    return forms
        return None

    def _noun(self, word: str, gender: str, is_plural: bool) -> str | None:
        if word in self.words["common"] or (is_plural and self.singular(word) in self.words["common"]):
            return word
        if word.removesuffix("e") in self.words["common"]:  # "médecine"
            return word.removesuffix("e")
        if regex.search(self.rules.get("fields", "(?!)"), word):
            return None
        paradigm = self._paradigm(word, self._nouns, is_plural, confirmed=2)
        if paradigm is None and word.startswith("co") and (rest := self._noun(word[2:], gender, is_plural)):
            return "co" + rest if self.names_a_role(word) and len(rest) > 5 else None  # "coauteure"
        if paradigm is None or self.has_one_gender(word):
            return None
        return paradigm[_column(gender, is_plural)]

    def _adjective(self, target: Target, index: int, gender: str, is_plural: bool) -> str | None:
        """None if the word is no adjective or participle."""
        word = target[index]
        is_name = target.is_capitalised(index) and not target.is_opening(index)
        if not self.may_be_noun(target, index) or (is_name and word not in self.words["before_nouns"]):
            return None
        if self._invariable.search(word):
            return word
        paradigm = self._paradigm(word, self._adjectives, is_plural, confirmed=4)
        if paradigm is None:
            return None
        form = paradigm[_column(gender, is_plural)]
        before_vowel = self.rules.get("before_vowels", {})
        if (
            form in before_vowel
            and regex.match("[aeiouéèh]", target[index + 1])
            and self.may_be_noun(target, index + 1)
        ):
            return before_vowel[form]
        return form

    def _determiner(self, target: Target, index: int, gender: str) -> Edits | None:
        """None if the word is no determiner. Some are two words, as "de la" is."""
        pair = f"{target[index - 1]} {target[index]}"
        for written in (pair, target[index]):
            for masculine, feminine, *condition in self.rules["determiners"]:
                fits_next = all(regex.match(pattern, target[index + 1]) for pattern in condition)
                if written not in (masculine, feminine) or not fits_next:
                    continue
                form = feminine if gender == FEMININE else masculine
                if form == written:
                    return {}
                return {index - 1: form, index: ""} if written == pair else {index: form}
        return None

    def gender_shown(self, target: Target, noun: int) -> str | None:
        index = noun - 1
        while target.is_hyphen(index):
            index -= 2
        fitting = [gender for gender in (MASCULINE, FEMININE) if self._determiner(target, index, gender) == {}]
        return fitting[0] if len(fitting) == 1 else None

    # Phrases.

    def noun_phrase(self, target: Target, index: int, gender: str, is_plural: bool) -> Rewrite | None:
        if target[index] == self.rules["years"]:  # "le 19 ans"
            return Rewrite(self._determiner(target, index - 2, gender) or {})
        form = self._noun(target[index], gender, is_plural)
        if form is None:
            return None
        rewrite = Rewrite({index: form} | self._before(target, index, gender, is_plural))
        for hyphen, part in ((index - 1, index - 2), (index + 1, index + 2)):  # "auteur-compositeur"
            if target.is_hyphen(hyphen) and self.names_a_role(target[part]):
                rewrite.edits[part] = self._noun(target[part], gender, is_plural) or target[part]
        last = index + 2 if target.is_hyphen(index + 1) else index
        adjectives = self._adjectives_from(target, last + 1, gender, is_plural, are_certain=False)
        rewrite.add(adjectives)
        rewrite.add(self._further(target, max(adjectives.edits, default=last) + 1, gender, is_plural))
        return rewrite

    def feminine_title(self, target: Target, name: int) -> Rewrite:
        """With its article: "la Dre Roy"."""
        rewrite = super().feminine_title(target, name)
        if rewrite.edits:
            rewrite.edits |= self._determiner(target, min(rewrite.edits) - 1, FEMININE) or {}
        return rewrite

    def _further(self, target: Target, index: int, gender: str, is_plural: bool) -> Rewrite:
        """What follows a noun and its own adjectives: a relative clause, or a complement and more adjectives."""
        if target[index] in _OF and self.may_be_noun(target, index + 1):
            # In "joueuse de tennis américaine", only a model can tell whose adjective it is.
            edits = self._changed(target, self._adjectives_from(target, index + 2, gender, is_plural, False).edits)
            return Rewrite({}, [edits] if edits else [])
        relative = index + 1 if target[index] == "," else index
        if target[relative] == self.rules.get("relative_subject"):
            return self.predicate(target, relative, gender, is_plural)
        return Rewrite()

    def _before(self, target: Target, noun: int, gender: str, is_plural: bool) -> Edits:
        """Without a determiner to show where the phrase starts, only a plain adjective next to the noun is taken."""
        last = noun - 1
        while target.is_hyphen(last):
            last -= 2
        edits: Edits = {}
        for index in range(last, last - _MOST_BEFORE - 1, -1):
            determiner = self._determiner(target, index, gender)
            if determiner is not None:
                return edits | determiner | (self._one_of(target, index, gender) if is_plural else {})
            if form := self._adjective(target, index, gender, is_plural):
                edits[index] = form
            elif target[index] not in self.words["adverbs"] and target[index] not in ('"', "«", "“"):
                break
        return {last: edits[last]} if last in edits and not self._doubtful.search(target[last]) else {}

    def _one_of(self, target: Target, determiner: int, gender: str) -> Edits:
        """The first word of "une des" and "una de las"."""
        index = determiner - 2 if target[determiner - 1] == "de" else determiner - 1
        forms = self.rules["one"]
        return {index: forms[_column(gender, False)]} if target[index] in forms else {}

    def _adjectives_from(self, target: Target, index: int, gender: str, is_plural: bool, are_certain: bool) -> Rewrite:
        """A run of them. Unless they `are_certain`, one that may be a verb is only an option: "le joueur court"."""
        rewrite = Rewrite()
        start = index
        while index < len(target):
            is_joining = target[index] in self.words["and"] and index > start
            is_counted = index > start and target[index] in self.rules.get("after_all", ())  # "toutes deux parties"
            if is_joining or is_counted or self._is_adverb(target[index]) or target.is_hyphen(index):
                index += 1
                are_certain = are_certain and not is_joining
                continue
            if target[index + 1] in self.rules.get("superlatives", ()):  # "l'artiste la plus connue"
                rewrite.edits |= self._determiner(target, index, gender) or {}
                if index in rewrite.edits:
                    index += 1
                    continue
            form = self._adjective(target, index, gender, is_plural)
            if form is None and target[index].endswith("e") and target[index + 1] in self.words["and"]:
                form = target[index]  # "efficace et créatif"
            if form is None:
                break
            if form != target[index] and not are_certain and self._may_be_verb(target, index):
                rewrite.options.append({index: form})
                break
            rewrite.edits[index] = form
            are_certain = False
            index += 1
        return rewrite

    def _may_be_verb(self, target: Target, index: int) -> bool:
        """A present participle is one only with words of its own: "un homme portant un sac", "un homme exigeant"."""
        if target[index].endswith(tuple(self.rules.get("present_participles", ()))):
            return target[index + 1].isalnum() and target[index + 1] not in self.words["and"]
        return bool(self._doubtful.search(target[index]))

    def _is_adverb(self, word: str) -> bool:
        return word in self.words["adverbs"] or word.endswith(("ment", "mente"))

    def predicate(self, target: Target, subject: int, gender: str, is_plural: bool) -> Rewrite:
        is_inverted = target.is_hyphen(subject - 1) and self.words["copulas"] & {
            target[subject - 2],
            target[subject - 4],
        }
        if is_inverted:  # "sont-ils partis"
            return self._adjectives_from(target, subject + 1, gender, is_plural, are_certain=True)
        start = _after_aside(target, subject + 1)
        for index in range(start, start - 1 + _FARTHEST_COPULA):
            if target[index] in self.words["boundaries"] or not (
                target[index][:1].isalnum() or target.is_hyphen(index)
            ):
                break
            if target[index] in self.words["copulas"]:
                return self._after_copula(target, index, gender, is_plural)
        return Rewrite()

    def _after_copula(self, target: Target, copula: int, gender: str, is_plural: bool) -> Rewrite:
        is_reflexive = target[copula - 1] in self.words["reflexives"]
        index = self._after_verbs(target, copula + 1)
        if is_reflexive and self._has_object(target, index):
            return Rewrite()
        return self._adjectives_from(target, index, gender, is_plural, are_certain=True)

    def _has_object(self, target: Target, participle: int) -> bool:
        """As in "elle s'est cassé le bras". Not so in "elle s'est jointe au club" or "elle s'est révélée une amie"."""
        is_linking = target[participle] in self.words.get("linking", ())
        following = target[participle + 1]
        if target[participle] in self.words.get("indirect", ()) or following == "compte":
            return True
        if target[participle] == "dit":  # "elle s'est dit que", but "elle s'est dite prête"
            return not self.may_be_noun(target, participle + 1)
        return following in self._determiner_words and following not in ("au", "du") and not is_linking

    def _after_verbs(self, target: Target, index: int) -> int:
        """Past the copulas and adverbs that start here."""
        while True:
            if f"{target[index]} {target[index + 1]}" == self.rules["a_little"]:
                index += 2
            elif target[index] in self.words["copulas"] or self._is_adverb(target[index]):
                index += 1
            else:
                return index

    def opening(self, target: Target, gender: str) -> Rewrite:
        first = next((index for index in range(len(target)) if target[index].isalpha()), 0)
        first = self._after_verbs(target, first)
        is_alone = not self.may_be_noun(target, first + 1)
        if target.is_hyphen(first + 1) or not (is_alone or target.is_capitalised(first + 1)):
            return Rewrite()
        edits = self._in_singular(target, first) if is_alone else {}
        singular = Target(target.with_edits(edits))
        return Rewrite(edits | self._adjectives_from(singular, first, gender, is_plural=False, are_certain=True).edits)

    def speaker(self, target: Target, gender: str) -> Rewrite:
        rewrite = Rewrite()
        for index in range(len(target)):
            if target[index] in self.words["first_person"]:
                rewrite.add(self.predicate(target, self._before_verb(target, index), gender, is_plural=False))
        return rewrite

    def listener(self, target: Target, gender: str) -> Rewrite:
        """The polite "vous" takes the singular, for which a model often writes the plural."""
        rewrite = Rewrite()
        for index in range(len(target)):
            if target[index] not in self.words["second_person"] or target[index - 1] in self.words["first_person"]:
                continue
            first = index + 1
            if target.is_hyphen(first):  # "êtes-vous"
                first += 2
            first = self._after_verbs(target, first)
            is_reflexive = target[index - 1] in ("t'", target[index - 2]) and target[index - 1] != ""
            if is_reflexive and self._has_object(target, first):
                continue
            singular = Target(target.with_edits(self._in_singular(target, first)))
            agreed = self._adjectives_from(singular, first, gender, is_plural=False, are_certain=True)
            rewrite.add(Rewrite(agreed.edits))
        return rewrite

    def _in_singular(self, target: Target, index: int) -> Edits:
        """Of an adjective. "Surpris" is one already."""
        if self._paradigm(target[index], self._adjectives, is_plural=False, confirmed=4):
            return {}
        paradigm = self._paradigm(target[index], self._adjectives, is_plural=True, confirmed=4)
        return {index: paradigm[0]} if paradigm else {}

    def _before_verb(self, target: Target, index: int) -> int:
        """Where the subject is left out, its copula stands for it."""
        return index - 1 if target[index] in self.words["copulas"] else index

    # Pronouns.

    def feminine_options(self, target: Target, has_free_pronouns: bool) -> list[Edits]:
        options = []
        for index in range(len(target)):
            if has_free_pronouns and self._is_subject_pronoun(target, index, is_plural=False):
                options += self.pronoun_forms(target, index, is_plural=False, is_subject=True).get(FEMININE, [])
            is_detached = index == 0 or self._shares_subject(target, index)  # "Né à Lyon, ...", "... et enterré"
            if is_detached and regex.search(self.rules["participles"], target[index]) and target[index - 1] != "a":
                options.append(self._changed(target, self._adjectives_from(target, index, FEMININE, False, True).edits))
            if target[index] in self.words["copulas"] and self._shares_subject(target, index):
                options.append(self._changed(target, self._after_copula(target, index, FEMININE, False).edits))
        return [option for option in options if option]

    def _shares_subject(self, target: Target, verb: int) -> bool:
        """As the second verb does in "Roy a étudié et a été nommée"."""
        index = verb - 1
        while self._is_adverb(target[index]) or target[index] in self.words["before_copulas"]:
            index -= 1
        return target[index] in self.words["and"] or target[index] == ","

    def _is_subject_pronoun(self, target: Target, index: int, is_plural: bool) -> bool:
        is_listed = any(target[index] in self._pair(row, is_plural) for row in self.rules["subject_pronouns"])
        return is_listed and not self.is_impersonal(target, index)

    def is_pronoun(self, target: Target, index: int, is_plural: bool) -> bool:
        is_object = any(target[index] in self._pair(row, is_plural) for row in self.rules["object_pronouns"])
        is_verb = target[index] in self.words["plural_subjects" if is_plural else "singular_subjects"]
        is_neuter = not is_plural and bool(self._as_personal(target, index))
        return is_object or is_verb or is_neuter or self._is_subject_pronoun(target, index, is_plural)

    def _as_personal(self, target: Target, index: int) -> Edits:
        """ "C'est vieux" as it is said of a feminine noun. Not so a verdict on a whole matter, such as "c'est vrai"."""
        feminine = self.rules.get("neuter_subjects", {}).get(target[index])
        if not feminine or target[index + 1] not in self.words["copulas"]:
            return {}
        edits = self._changed(target, self._after_copula(target, index + 1, FEMININE, is_plural=False).edits)
        if not edits or target[max(edits) + 1].isalpha() or target[min(edits)] in self.words["verdicts"]:
            return {}
        return edits | {index: feminine}

    def pronoun_forms(self, target: Target, index: int, is_plural: bool, is_subject: bool) -> dict[str, list[Edits]]:
        if personal := self._as_personal(target, index):
            return {MASCULINE: [{}], FEMININE: [personal]}
        forms: dict[str, list[Edits]] = {}
        for column, gender in enumerate((MASCULINE, FEMININE)):
            versions = []
            if target[index] in self.words["copulas"] and not self.is_impersonal(target, index):
                versions.append(self._after_copula(target, index, gender, is_plural).edits)
            for row in self.rules["subject_pronouns"]:
                if target[index] in self._pair(row, is_plural):
                    pronoun = self._pair(row, is_plural)[column]
                    agreement = (
                        self.predicate(target, index, gender, is_plural).edits if pronoun != target[index] else {}
                    )
                    versions.append(agreement | self._pronoun(target, index, pronoun))
                    if pronoun != target[index] and (later := self._coordinated(target, index, gender, is_plural)):
                        versions.append(later | versions[-1])
            for row in self.rules["object_pronouns"]:
                if target[index] in self._pair(row, is_plural):
                    versions.append({index: self._pair(row, is_plural)[column]})
                    complement = self._adjectives_from(target, index + 2, gender, is_plural, True).edits
                    if self._changed(target, versions[-1]) and self._changed(target, complement):  # "la garder fermée"
                        versions.append(complement | versions[-1])
            forms[gender] = [self._changed(target, edits) for edits in versions]
        return forms if any(map(any, forms.values())) else {}

    def _coordinated(self, target: Target, subject: int, gender: str, is_plural: bool) -> Edits:
        """The later predicates of a subject: "est née à Oslo et formée à Lyon", "a vieilli et a été vendue"."""
        edits: Edits = {}
        for index in range(subject + 2, len(target)):
            if target[index] in self.words["boundaries"] - self.words["and"]:
                break
            if not self._shares_subject(target, index):
                continue
            if target[index] in self.words["copulas"]:
                edits |= self._after_copula(target, index, gender, is_plural).edits
            elif regex.search(self.rules["participles"], target[index].removesuffix("s")) and target[index - 1] != "a":
                edits |= self._adjectives_from(target, index, gender, is_plural, are_certain=True).edits
        return self._changed(target, edits)

    def _pronoun(self, target: Target, index: int, pronoun: str) -> Edits:
        """With the word before it, if that is spelt by what follows: "s'il", "si elle"."""
        for spellings in self.rules.get("before_pronouns", ()):
            if target[index - 1] in spellings.values():
                return {index - 1: spellings[pronoun], index: pronoun}
        return {index: pronoun}

    @staticmethod
    def _pair(row: str, is_plural: bool) -> list[str]:
        forms = row.split()
        return forms[2:] if is_plural else forms[:2]

    @staticmethod
    def _changed(target: Target, edits: Edits) -> Edits:
        return {index: form for index, form in edits.items() if form != target[index]}
