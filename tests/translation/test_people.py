"""Who is who, and what "it" stands for: all on text, with no model."""

import itertools
import re

import pytest

from deixis.core.example import Example
from deixis.corpus.glossary import Glossary
from deixis.translation.context.document_facts import LOOKAHEAD, facts_key, with_document_facts
from deixis.translation.context.facts import annotate
from deixis.translation.options import TranslateOptions
from deixis.translation.preparation.rewrite import Rewrite, examples_of


def facts_of(*lines, **options):
    """Of each line of one document. A line may be a pair of a speaker and a text."""
    examples = []
    for line in lines:
        speaker, text = line if isinstance(line, tuple) else (None, line)
        examples.append(Example(text, document="1", speaker=speaker))
    segments = annotate(list(with_document_facts(examples)), TranslateOptions(**options))
    return [segment.facts for segment in segments]


def nouns_of(*lines, **options):
    """Each noun of the document with the initial of its gender, such as "pilot:f"."""
    nouns = []
    for facts in facts_of(*lines, **options):
        nouns += [f"{person.word}:{(person.gender or '?')[0]}" for person in facts.people if person.kind == "noun"]
    return " ".join(nouns)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("My sister works here. She is a surgeon. The house is old. The surgeon starts early.", "surgeon:f surgeon:f"),
        ("The teacher came in late. She was tired.", "teacher:f"),
        ("The nurse raises his hand.", "nurse:m"),
        (
            "Anna is a teacher. Peter is a student. The teacher helps the student.",
            "teacher:f student:m teacher:f student:m",
        ),
        ("She has worked here for years. The engineer designed two bridges.", "engineer:f"),
        ("When she arrived, the pilot was tired.", "pilot:f"),
        ("She moved in 1990. Okafor was a painter, a poet and a dancer.", "painter:f poet:f dancer:f"),
        ("She sang. Okafor was the most nominated artist.", "artist:f"),
        ("She sang. Okafor is a mixed media artist.", "artist:f"),
        ("She sang. Okafor is a trained but unemployed nurse.", "nurse:f"),
        ("She sang. That made Okafor the first and only winner.", "winner:f"),
        ("She sang. Although a fine teacher, Okafor left.", "teacher:f"),
        ("She sang. Cook, a fine teacher, left.", "teacher:f"),
        ("She taught in Rome. That led to a stay as a visiting professor in Oslo.", "professor:f"),
        ("She taught in Rome. Since 1990 professor in Oslo.", "professor:f"),
        ("She wrote it. The book is long, and its author knows that.", "author:f"),
        ("She was a teacher at Yale, an editor in Rome and a poet.", "teacher:f editor:f poet:f"),
        ("She sang. A strict theologian and a clear writer, Okafor became famous.", "theologian:f writer:f"),
        ("She was one of the founders.", "founders:f"),
        ('Anna is a pilot. "You are a hero, madam."', "pilot:f hero:f"),
        ("Mrs Li is a judge. Mr Li is a cook.", "judge:f cook:m"),
        ("A gifted athlete, Heaney won her first race.", "athlete:f"),
        ("She left the school. Cook became a novelist.", "novelist:f"),
        ("She met his wife. The winter was long. Pardoe was editor-in-chief.", "editor-in-chief:f"),
        ("She is buried here. A gifted and varied writer, Pardoe published many books.", "writer:f"),
        ("Pavey surpassed her 1997 result. The race established Pavey as a runner.", "runner:f"),
        ("She sang for years. That led to a career as a writer.", "writer:f"),
        ("She paints. As a painter, Lafuente's themes are few.", "painter:f"),
        ("A female pilot greets a driver.", "pilot:f driver:?"),
        ("Is she a doctor?", "doctor:f"),
        ("Anna and Maria are students.", "students:f"),
        ("Anna and Peter are students.", "students:?"),
        ("The women came. They are teachers.", "teachers:f"),
        ("Andrea is a chef. He cooks well.", "chef:m"),
        ("Maria is a chef. He cooks well.", "chef:m"),  # a first name is weak evidence
        ("Maria is a chef. Tom came in. He was hungry.", "chef:f"),
        ("I am a teacher. My name is Maria.", "teacher:f"),
        # Nothing is known of these.
        ("The doctor examined her.", "doctor:?"),
        ("She called the doctor. The doctor was late.", "doctor:? doctor:?"),
        ("She met Okafor. Okafor is a doctor.", "doctor:?"),
        ("She fell. A doctor came.", "doctor:?"),
        ("She fell. Thank you, doctor.", "doctor:?"),
        ("She worked with Cook and left the Socialist Party.", ""),
        ("She signed it as a covenant. She is a covenant.", ""),
        ("Anna went to the clinic. The doctor was late.", "doctor:?"),
        ("She is a surgeon. The patient is asleep. A surgeon must be calm.", "surgeon:f patient:? surgeon:?"),
        ("She said that there is a doctor.", "doctor:?"),
        ("She wrote for the student paper.", ""),
        ("The regimen in Yemen suits a German teacher.", "teacher:?"),
    ],
)
def test_a_noun_has_the_gender_that_its_document_gives(text, expected):
    assert nouns_of(text) == expected
    assert nouns_of(*text.replace(". ", ".\n").splitlines()) == expected


SHE = "She moved there in 1990. "


@pytest.mark.parametrize(
    "text",
    [
        # However the predicate is joined to her.
        SHE + "Okafor's first job was as a *typist.",
        SHE + "Okafor's work as a *translator is less known.",
        SHE + "Okafor's dream was to become a *pilot.",
        SHE + "Okafor was for many years a *teacher, and is no longer a *student.",
        SHE + "Okafor is not a *scientist but a *philosopher.",
        SHE + "Okafor proved a capable *administrator.",
        SHE + "Okafor (a former *nurse) disagreed.",
        SHE + "Okafor rose from *clerk to *director.",
        SHE + "Okafor was the Order of Merit Visiting *Professor.",
        SHE + "Okafor was his *secretary.",
        SHE + "Once a *nurse, Okafor now runs a farm.",
        SHE + "Having been a *nurse for years, Okafor knew the risks.",
        SHE + "The critics called Okafor a promising *writer.",
        SHE + "Okafor's father encouraged her to become a *lawyer.",
        SHE + "Okafor replaced John Smith as *director.",
        SHE + "They appointed her *director.",
        SHE + "At Harvard Okafor was a *student.",
        # Whatever her surname is.
        SHE + "Lindqvist is an *author.",
        SHE + "King was an *author.",
        SHE + "Fisher is an *author.",
        SHE + "Scott is an *author.",
        "Leach was born in Ballarat, Victoria, where she studied. Leach was a *writer.",
        "Her father sent her to a school that he had founded. Okafor became a *teacher.",
        # Nouns that no list has.
        SHE + "Okafor is a *printmaker, a *ceramicist and a *neuroscientist.",
        SHE + "The *glazier retired in 2012.",
        # An epithet reaches further than another noun.
        "Anna Berg is a *surgeon. She lives in Oslo. The *scientist has won prizes.",
        "She studied in Oslo. The city was small. Prices were low. The *artist left.",
        "She studied in Oslo. The city was small. Prices were low. The engineer left.",
        SHE + "John Smith wrote that the *author had found a voice.",
        "She made three saves. The *19-year-old was named *player of the match.",
        # Named beside the noun, or called a woman afterwards.
        "The *judge, Mrs Hale, was strict. The *judge left.",
        "Our *head of sales, Laura Chen, is leaving.",
        "The *chair of the finance committee spoke. She was brief.",
        "I drove with my sister who was an awful *driver.",
        "The woman who came yesterday is a *doctor.",
        "I am a mother. I have been a *lawyer for years.",
        "She left in 1925, and the next year became *conductor.",
        "She is an *author and *intellectual.",
        "You are my sister. You are a *lawyer.",
        "The *pilot spoke. She was calm. The co-pilot was silent. The deputy pilot slept.",
        "The *singer said she was ill. Fans of the *singer were sad.",
        '"I am a *pilot. I love it," she said.',
        SHE + "As a *student Liu's work was poor.",
        SHE + "This was followed by work as a *moderator, *reporter and *editor.",
        "Mary is a *lawyer. She is an *employee. She is the new *chairman.",
        "She is a *teacher. She is the father of the field.",
        "The *chairman arrived. She was late.",
        "The *MP said she would go. The *MP is ill.",
        "The *accused was silent. She was in shock.",
        "A *cyclist was hurt. The woman is in hospital. The *cyclist wore no helmet.",
        # These are other people, or none.
        "I thanked the driver, Anna.",
        "I grew up with a matriarch, and that matriarch was my grandmother. I am a lawyer.",
        "I looked down, and in front of me was a girl. I am a lawyer.",
        "I met someone who had lived as a woman. I am a lawyer.",
        "She went up, and there was a man who was the janitor.",
        "She thinks the book is a winner.",
        "I am not my mother. I am a lawyer.",
        "I dressed as a girl. I am a lawyer.",
        "I was like, girl, stop it. I am a lawyer.",
        "I hate a system that helps the *boss to enrich herself. I am a lawyer.",
        "If I were a girl, I would go. I am a lawyer.",
        "The card reader is broken. She is angry.",
        "The son of a farmer and his wife, Claude Dornier was an engineer.",
        "The nurse told the patient that she could go.",
        "She needs an operation. The surgeon will see her next week.",
        "She was lying in bed. The nurse came in.",
        "You could be queen. You are a lawyer.",
        SHE + "The mayor, Peter Lölfing seemed pleased.",
        "Now Highsmith is well known. She wrote much.",
        "The judge, Mrs Hale, and the clerk left.",
        "A doctor came. The woman thanked him.",
        "A doctor came. The woman paid the doctor.",
        "The head of the queue moved. She was glad.",
        "She is patient and very professional, and was accused of nothing.",
        "She bought a 19-year-old car.",
        SHE + "The 200-year-old trees were felled.",
        SHE + "Okafor thanked the driver.",
        SHE + "The judge sentenced Okafor to five years.",
        SHE + "Okafor hired John Smith as an assistant.",
        SHE + "Okafor was succeeded by John Smith as director.",
        SHE + "Okafor studied with painter Tunde Bello.",
        SHE + "The reader is left to guess.",
        SHE + "France was the winner.",
        SHE + "The museum is the organiser.",
        SHE + "The typewriter and the playlist are gone.",
        "She got into a taxi. The driver was rude.",
        "She shared a studio with an artist. The artist was poor.",
    ],
)
def test_the_starred_nouns_and_no_others_are_hers(text):
    (facts,) = facts_of(text.replace("*", ""))
    hers = [person.word for person in facts.people if person.kind == "noun" and person.gender == "feminine"]
    assert hers == [word.lower() for word in re.findall(r"\*([\w-]+)", text)]


def test_a_surname_takes_the_gender_of_the_sentence_before_and_a_place_does_not():
    assert facts_of("She moved.", "Glaspell was tired.")[1].genders == {"glaspell": "feminine"}
    assert facts_of("She moved.", "Paris was cold.")[1].genders == {}


def test_an_unlisted_noun_is_left_to_the_target_language():
    (facts,) = facts_of("She is a glazier. She became head of design. She signed it as a covenant.")
    assert [(person.word, person.kind) for person in facts.people] == [("glazier", "unlisted"), ("head", "unlisted")]
    assert facts.genders == {}
    assert nouns_of("She is a glazier.", readings={"glazier": "masculine"}) == "glazier:m"


def yous_of(*lines, **options):
    return [(facts.genders.get("you") or "?")[0] for facts in facts_of(*lines, **options)]


def test_you_is_whoever_is_called_or_the_other_speaker():
    assert yous_of("Anna, are you ready?", "Are you ready, sir?", "Are you ready?", "Man, you are late.") == [*"fm??"]
    assert yous_of("Dear Mrs Li,", "You are invited.", "Are you both ready?") == [*"ff?"]
    turns = [("Tom", "Are you ready?"), ("Anna", "Are you?"), ("Tom", "You know."), ("Eva", "Are you ready?")]
    assert yous_of(*turns) == [*"fmf?"]
    assert yous_of("Are you ready?", readings={"you": "feminine"}) == ["f"]
    assert yous_of(("A", "Are you ready?"), ("B", "Are you?"), readings={"b": "feminine"}) == [*"f?"]
    assert nouns_of(("A", "Are you ready, madam?"), ("B", "I am a pilot.")) == "pilot:f"


def test_whoever_is_called_is_you_for_the_rest_of_that_segment():
    assert nouns_of("Mum, are you tired? You are the best cook.", "You are a fine cook.") == "cook:f cook:?"


def test_a_quotation_is_spoken_by_whoever_is_said_to_say_it():
    assert nouns_of('"I am a pilot," Anna said.', '"I am a cook," said his brother.') == "pilot:f cook:m"
    assert nouns_of("“I am a pilot,” she said. “I am a cook,” Tom replied. “I am a judge.”") == "pilot:f cook:m judge:m"
    assert nouns_of("“I am a pilot,” she said.", "“I am a judge.”") == "pilot:f judge:?"
    assert nouns_of('"She said that I am a pilot."') == "pilot:?"


def test_a_letter_is_written_by_whoever_signs_it():
    letters = ["I am a pilot.", "Kind regards,", "Laura Meier", "I am a cook.", "Best regards, Tom", "I am a judge."]
    assert nouns_of(*letters) == "pilot:f cook:m judge:?"


def test_a_sentence_with_no_subject_is_said_of_the_speaker_or_the_listener():
    turns = [("Tom", "Ready?"), ("Anna", "Not ready."), ("Tom", "Be careful."), ("Tom", "Sorry, no."), ("Tom", "Good.")]
    expected = [{"you": "feminine"}, {"i": "feminine"}, {"you": "feminine"}, {"i": "masculine"}, {}]
    assert [facts.genders for facts in facts_of(*turns)] == expected
    assert facts_of("Ready?", readings={"you": "feminine"})[0].genders == {"you": "feminine"}
    assert facts_of(("Anna", "Tired, Roy went home."))[0].genders == {"roy": "masculine"}


def test_each_speaker_has_an_i_of_their_own():
    lines = [("A", "I am a pilot."), ("MRS SMITH", "I am a judge."), ("C", "I am a cook."), ("A", "I am a father.")]
    assert nouns_of(*lines) == "pilot:m judge:f cook:?"
    assert nouns_of(*lines, readings={"c": "feminine"}) == "pilot:m judge:f cook:f"
    assert nouns_of("I am a mother.", '"I am a pilot," someone said.') == "pilot:?"


def test_the_user_outranks_the_text_by_noun_plural_or_name():
    lines = ["Kim Lee is a pilot.", "He likes the teachers.", "The pilot sleeps."]
    assert nouns_of(*lines) == "pilot:m teachers:? pilot:m"
    assert nouns_of(*lines, readings={"kim": "feminine", "teacher": "feminine"}) == "pilot:f teachers:f pilot:f"
    assert nouns_of(*lines, readings={"pilot": "none"}) == "pilot:? teachers:? pilot:?"
    assert nouns_of(*lines, glossary=Glossary({"pilot": "Lotse"})) == "teachers:?"
    assert nouns_of("The luthier waves.", readings={"luthier": "feminine"}) == "luthier:f"


def test_a_decision_quotes_its_evidence():
    first, _ = facts_of("The teacher came in.", "She was tired.")
    assert first.genders == {"teacher": "feminine"}
    assert first.people[0].evidence == "“She” in “She was tired.”"


def test_a_sentence_of_a_longer_segment_keeps_its_own_facts():
    (whole,) = with_document_facts([Example("Anna is a cook. Peter is a cook.")])
    parts = examples_of(whole, Rewrite(["Anna is a cook.", "Peter is a cook."], " ".join))
    genders = [segment.facts.genders["cook"] for segment in annotate(parts, TranslateOptions())]
    assert genders == ["feminine", "masculine"]


def test_one_sentence_in_two_documents_has_two_keys():
    lines = [("1", "The cook came."), ("1", "She sat."), ("2", "The cook came."), ("2", "He sat.")]
    read = list(with_document_facts(Example(text, document=name) for name, text in lines))
    assert facts_key(read[0]) != facts_key(read[2])


def test_a_pronoun_knows_whether_it_is_a_subject():
    lines = ["The garden is big.", "It was dry, so I watered it.", "Is it green?"]
    assert [[reference.is_subject for reference in facts.references] for facts in facts_of(*lines)] == [
        [],
        [True, False],
        [True],
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("It is on the table.", True), ("It was so heavy.", True), ("I carried it.", True), ("It is odd.", False)],
)
def test_a_pronoun_knows_whether_it_must_be_a_thing(text, expected):
    assert facts_of("Where is the key?", text)[1].references[0].is_concrete == expected


def test_an_endless_document_streams():
    count = itertools.count()
    endless = (Example(f"The cook has key {number}. She lost it.", document="1") for number in count)
    assert len(list(itertools.islice(with_document_facts(endless), 5))) == 5
    assert next(count) == LOOKAHEAD + 5


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["I lost my key.", "We looked everywhere.", "It is very old."], "key"),
        (["The car keys are on the table.", "They are mine."], "keys"),
        (["The lamp stood in a corner.", "It was broken."], "lamp"),
        (["My sister has a cat.", "It sleeps."], "cat"),
        (["The dog runs.", "It runs quickly."], "dog"),
        (["If the army moves, it will win."], "army"),
        (["Does your fancy car have a roof?", "It does."], "car"),
        (["I saw the ship.", "It was trying to turn."], "ship"),
        (["I have a plan.", "The truth is, it failed."], "plan"),
        (["Gold had poured into the country, and it stayed."], "gold"),
        (["The window is open.", "Where is the key?", "It is gone."], "key"),
        (["Where is the key?", "It is here.", "Emma took the lamp and carried it."], "lamp"),
        (["I bought a lamp.", "It is easy to assemble, and it is cheap."], "lamp"),
        (["I bought a lamp.", "It is easy to lose money."], None),
        (["I ran in order to win.", "It was red."], None),
        (["I bought a lamp.", "It is raining."], None),
        (["I bought a lamp.", "It is important to leave."], None),
        (["I bought a lamp.", "Go.", "Go.", "Go.", "Go.", "It is old."], None),
    ],
)
def test_what_a_pronoun_stands_for(lines, expected):
    references = facts_of(*lines)[-1].references
    assert (references[0].antecedents[0].word if references else None) == expected
