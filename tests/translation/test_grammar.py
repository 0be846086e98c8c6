"""The rules for gender in each language, with no model. A star marks the word that a rule starts from."""

import numpy as np
import pytest

from deixis.translation.context.grammar import grammar_of
from deixis.translation.context.grammar.base import Target


def starred(text):
    before, after = text.split("*")
    target = Target(before + after)
    return target, [word.start for word in target.words].index(len(before))


def versions(language, text, gender, is_plural=False):
    """What the rules write for a noun that is a subject, and then each of their options."""
    grammar = grammar_of(language)
    target, index = starred(text)
    rewrite = grammar.noun_phrase(target, index, gender, is_plural)
    if rewrite is None:
        return None
    rewrite.add(grammar.predicate(target, index, gender, is_plural))
    return [target.with_edits(rewrite.edits | option) for option in [{}, *rewrite.options]]


PAIRS = [
    ("de", "Der *Arzt kommt.", "Die *Ärztin kommt."),
    ("de", "mit einem jungen *Anwalt", "mit einer jungen *Anwältin"),
    ("de", "das Buch des *Chirurgen", "das Buch der *Chirurgin"),
    ("de", "für meinen alten *Kollegen", "für meine alte *Kollegin"),
    ("de", "Ein weltweit bekannter *Kriegsfotograf", "Eine weltweit bekannte *Kriegsfotografin"),
    ("de", "ein in Bonn lebender *Wanderer", "eine in Bonn lebende *Wanderin"),
    ("de", "Als begabter *Koch", "Als begabte *Köchin"),
    ("de", "zum *Minister ernannt", "zur *Ministerin ernannt"),
    ("de", "wurde später *Redakteur", "wurde später *Redakteurin"),
    ("de", "der neue Workshop-*Leiter", "die neue Workshop-*Leiterin"),
    ("de", "ein guter, aber leider armer *Koch", "eine gute, aber leider arme *Köchin"),
    ("de", "als strenger, aber guter *Mentor", "als strenge, aber gute *Mentorin"),
    ("de", "ein selbstgebildeter *Musiker", "eine selbstgebildete *Musikerin"),
    ("de", "für einen solchen *Autor", "für eine solche *Autorin"),
    ("de", "zum Amasis *Maler", "zur Amasis *Malerin"),
    ("de", "ein *Kassierer", "eine *Kassiererin"),
    ("de", "ein *Angestellter", "eine *Angestellte"),
    ("de", "Der scheidende *Vorstandsvorsitzende", "Die scheidende *Vorstandsvorsitzende"),
    ("de", "mit dem *Abgeordneten", "mit der *Abgeordneten"),
    ("fr", "Le *joueur s'est demandé pourquoi.", "La *joueuse s'est demandé pourquoi."),
    ("fr", "Le *joueur s'est dit que non.", "La *joueuse s'est dit que non."),
    ("fr", "Le *joueur s'est dit heureux.", "La *joueuse s'est dite heureuse."),
    ("de", "seit Jahren loyaler *Kunde", "seit Jahren loyale *Kundin"),
    ("de", "Der 19-*Jährige", "Die 19-*Jährige"),
    ("de", "Der *CEO geht.", "Die *CEO geht."),
    ("de", "mit dem neuen *CEO", "mit der neuen *CEO"),
    ("de", "zum Head *Trainer", "zur Head *Trainerin"),
    ("fr", "Le Premier *ministre est arrivé.", "La Première *ministre est arrivée."),
    ("fr", "Le 19 *ans est parti.", "La 19 *ans est partie."),
    ("es", "el Primer *Ministro", "la Primera *Ministra"),
    ("de", "Der *Krankenpfleger", "Die *Krankenschwester"),
    ("fr", "Un *skieur italien est tombé.", "Une *skieuse italienne est tombée."),
    ("fr", "le livre du nouveau *directeur", "le livre de la nouvelle *directrice"),
    ("fr", "Cet *acteur est très heureux.", "Cette *actrice est très heureuse."),
    ("fr", "Mon *ami est parti.", "Mon *amie est partie."),
    ("fr", "Le *joueur, de Lyon, est parti.", "La *joueuse, de Lyon, est partie."),
    ("fr", "un *auteur-compositeur", "une *auteure-compositrice"),
    ("fr", "un *ingénieur-conseil", "une *ingénieure-conseil"),
    ("fr", "un *mentor exigeant mais généreux", "une *mentor exigeante mais généreuse"),
    ("fr", "un *enseignant efficace et créatif", "une *enseignante efficace et créative"),
    ("fr", "Le *joueur s'est joint au club.", "La *joueuse s'est jointe au club."),
    ("fr", "Le *joueur est un peu nerveux.", "La *joueuse est un peu nerveuse."),
    ("fr", "le *coauteur", "la *coauteure"),
    ("fr", "un grand *chirurgien qui est devenu fou", "une grande *chirurgienne qui est devenue folle"),
    ("fr", "un vieil *avocat", "une vieille *avocate"),
    ("fr", "Le *médecin a mangé.", "La *médecin a mangé."),
    ("fr", "L’*artiste le plus connu", "L’*artiste la plus connue"),
    ("fr", "un jeune *joueur de football américain", "une jeune *joueuse de football américain"),
    ("es", "El *profesor nuevo está cansado.", "La *profesora nueva está cansada."),
    ("es", "la casa del *actor", "la casa de la *actriz"),
    ("es", "un *periodista famoso", "una *periodista famosa"),
    ("it", "Lo *studente è stanco.", "La *studentessa è stanca."),
    ("it", "un *attore italiano", "un'*attrice italiana"),
    ("it", "il mio *maestro", "la mia *maestra"),
    ("pt", "O meu *advogado está cansado.", "A minha *advogada está cansada."),
    ("pt", "o livro do *escritor", "o livro da *escritora"),
]


@pytest.mark.parametrize(("language", "masculine", "feminine"), PAIRS)
def test_a_noun_phrase_goes_into_either_gender(language, masculine, feminine):
    plain_masculine, plain_feminine = masculine.replace("*", ""), feminine.replace("*", "")
    assert versions(language, masculine, "feminine")[0] == plain_feminine
    assert versions(language, masculine, "masculine")[0] == plain_masculine
    assert versions(language, feminine, "feminine")[0] == plain_feminine
    assert plain_masculine in versions(language, feminine, "masculine")  # "die" may be "der" or "den"


@pytest.mark.parametrize(
    ("language", "masculine", "feminine"),
    [
        ("de", "mit den *Lehrern", "mit den Lehrerinnen"),
        ("de", "die jungen *Ärzte", "die jungen Ärztinnen"),
        ("fr", "Les *chanteurs sont heureux.", "Les chanteuses sont heureuses."),
        ("de", "Sie war einer der besten *Spieler", "Sie war eine der besten Spielerinnen"),
        ("de", "zu einem der *Gründer", "zu einer der Gründerinnen"),
        ("fr", "l'un des meilleurs *joueurs", "l'une des meilleures joueuses"),
        ("fr", "Les *joueurs sont tous deux partis.", "Les joueuses sont toutes deux parties."),
        ("fr", "Les *joueurs sont ravis et surpris.", "Les joueuses sont ravies et surprises."),
        ("es", "uno de los *autores", "una de las autoras"),
        ("es", "los *médicos", "las médicas"),
        ("it", "gli *attori", "le attrici"),
        ("pt", "os *professores", "as professoras"),
    ],
)
def test_plurals(language, masculine, feminine):
    assert versions(language, masculine, "feminine", is_plural=True)[0] == feminine


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("de", "ein *Diäter"),
        ("de", "ein *Chirurgenin"),
        ("de", "ein *Mitglied"),
        ("de", "Die *Soldaten schrieben"),
        ("fr", "la *chirurgie"),
        ("fr", "un *skier"),
        ("fr", "une *personne"),
    ],
)
def test_no_form_is_made_up(language, text):
    assert versions(language, text, "feminine") is None


def test_a_noun_with_one_form_loses_the_ending_that_a_model_gave_it():
    assert versions("fr", "Elle est *médecine.", "feminine") == ["Elle est médecin."]


def test_an_adjective_after_a_complement_is_left_to_the_model():
    assert versions("fr", "un *joueur de tennis italien", "feminine")[1:] == ["une joueuse de tennis italienne"]


def test_a_word_that_may_be_a_verb_is_left_to_the_model():
    assert versions("fr", "Le *joueur court.", "feminine") == ["La joueuse court.", "La joueuse courte."]


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("fr", "Je suis très fatigué.", "Je suis très fatiguée."),
        ("es", "No estoy seguro.", "No estoy segura."),
        ("it", "Sono stato invitato.", "Sono stata invitata."),
        ("pt", "Eu estou cansado.", "Eu estou cansada."),
    ],
)
def test_what_a_speaker_says_of_herself(language, text, expected):
    target = Target(text)
    assert target.with_edits(grammar_of(language).speaker(target, "feminine").edits) == expected


@pytest.mark.parametrize(
    ("language", "text", "gender", "expected"),
    [
        ("fr", "Êtes-vous prêts?", "feminine", "Êtes-vous prête?"),
        ("fr", "Êtes-vous prêts?", "masculine", "Êtes-vous prêt?"),
        ("fr", "Tu n'es pas prêt.", "feminine", "Tu n'es pas prête."),
        ("fr", "Vous êtes surpris et fatigué.", "feminine", "Vous êtes surprise et fatiguée."),
        ("fr", "Tu t'es cassé le bras.", "feminine", "Tu t'es cassé le bras."),
        ("fr", "Vous êtes dans le jardin.", "feminine", "Vous êtes dans le jardin."),
        ("fr", "Sois prudent.", "feminine", "Sois prudente."),
        ("fr", "que je sois prudent", "feminine", "que je sois prudent"),
        ("es", "¿Estás listo?", "feminine", "¿Estás lista?"),
        ("it", "Sei stanco?", "feminine", "Sei stanca?"),
        ("pt", "Estás cansado?", "feminine", "Estás cansada?"),
    ],
)
def test_what_is_said_of_a_listener(language, text, gender, expected):
    target = Target(text)
    assert target.with_edits(grammar_of(language).listener(target, gender).edits) == expected


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("fr", "Prêts ?", "Prête ?"),
        ("fr", "- Pas fatigué.", "- Pas fatiguée."),
        ("fr", "Cher Mme Li,", "Chère Mme Li,"),
        ("fr", "Tirez-vous ?", "Tirez-vous ?"),
        ("fr", "Bon courage !", "Bon courage !"),
        ("es", "¿Listo?", "¿Lista?"),
        ("de", "Lieber Anna,", "Liebe Anna,"),
        ("de", "Lieber nicht.", "Lieber nicht."),
    ],
)
def test_an_opening_adjective_agrees_with_her(language, text, expected):
    target = Target(text)
    assert target.with_edits(grammar_of(language).opening(target, "feminine").edits) == expected


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("fr", "M. Eva *Roy dort.", "Mme Eva Roy dort."),
        ("de", "Herr *Roy", "Frau Roy"),
        ("fr", "M. Li et *Roy", None),
        ("fr", "Le Dr *Roy dort.", "La Dre Roy dort."),
        ("es", "El Dr. *Roy", "La Dra. Roy"),
        ("pt", "do senhor *Roy", "da senhora Roy"),
        ("it", "il signor *Roy", "la signora Roy"),
    ],
)
def test_her_title_is_a_womans(language, text, expected):
    target, index = starred(text)
    assert target.with_edits(grammar_of(language).feminine_title(target, index).edits) == (expected or target.text)


@pytest.mark.parametrize(
    ("text", "head"),
    [("un homme *politique", "homme"), ("un gardien de *but", "gardien"), ("le premier *chef", "chef")],
)
def test_a_noun_that_became_several_words_has_one_head(text, head):
    target, index = starred(text)
    assert target[grammar_of("fr").head_of(target, index, np.full(len(target), 0.3))] == head
    assert grammar_of("fr").head_of(target, index, np.eye(len(target))[index]) == index


def test_an_age_is_no_head():
    target, index = starred("le jeune de 19 *ans")
    assert target[grammar_of("fr").head_of(target, index, np.eye(len(target))[index])] == "jeune"


def test_a_second_verb_may_be_said_of_the_woman_too():
    target = Target("Roy a étudié et a été nommé, et le livre a été vendu.")
    options = grammar_of("fr").feminine_options(target, has_free_pronouns=False)
    assert list(map(target.with_edits, options)) == ["Roy a étudié et a été nommée, et le livre a été vendu."]


@pytest.mark.parametrize(
    ("noun", "expected"), [("obscurité", "feminine"), ("comité", None), ("gouvernement", "masculine"), ("eau", None)]
)
def test_an_ending_gives_a_gender_only_beyond_doubt(noun, expected):
    assert grammar_of("fr").gender_by_ending(noun) == expected


@pytest.mark.parametrize(
    ("language", "text", "gender", "expected"),
    [
        ("fr", "*Il a été fermé.", "feminine", ["Elle a été fermée."]),
        ("fr", "S'*il est vieux, pars.", "feminine", ["Si elle est vieille, pars."]),
        ("fr", "Si *elle tombe", "masculine", ["S'il tombe"]),
        (
            "fr",
            "*Il est né ici et formé là.",
            "feminine",
            ["Elle est née ici et formé là.", "Elle est née ici et formée là."],
        ),
        ("fr", "*Il tombe et a été vendu.", "feminine", ["Elle tombe et a été vendu.", "Elle tombe et a été vendue."]),
        ("fr", "*Il tombe et le lit est vendu.", "feminine", ["Elle tombe et le lit est vendu."]),
        ("fr", "Il faut *le garder fermé.", "feminine", ["Il faut la garder fermé.", "Il faut la garder fermée."]),
        ("fr", "Est-*il ouvert?", "feminine", ["Est-elle ouverte?"]),
        ("fr", "*C'est très vieux.", "feminine", ["Elle est très vieille."]),
        ("fr", "*C'est vrai.", "feminine", None),
        ("fr", "*Il est question de partir.", "feminine", None),
        ("fr", "*Il faut partir.", "feminine", None),
        ("de", "*Es ist alt.", "masculine", ["Er ist alt."]),
        ("de", "Ich sehe *es.", "masculine", ["Ich sehe ihn."]),
        ("de", "Ich sehe *ihn.", "feminine", ["Ich sehe sie."]),
        ("de", "mit *ihm", "feminine", ["mit ihr"]),
        ("de", "Dort gibt *es Brot.", "feminine", None),
        ("de", "Haben *Sie Zeit?", "neuter", None),
        ("es", "*Es muy viejo.", "feminine", ["Es muy vieja."]),
        ("it", "Non *lo vedo.", "feminine", ["Non la vedo."]),
        ("pt", "*Ele está aberto.", "feminine", ["Ela está aberta."]),
    ],
)
def test_a_pronoun_changes_its_gender_and_keeps_its_case(language, text, gender, expected):
    grammar = grammar_of(language)
    target, index = starred(text)
    assert grammar.is_pronoun(target, index, False) == (expected is not None)
    if expected:
        assert (
            list(map(target.with_edits, grammar.pronoun_forms(target, index, False, is_subject=index == 0)[gender]))
            == expected
        )


def test_beside_another_subject_a_pronoun_is_an_object_whatever_the_english_seemed():
    target, index = starred("Ich fand *es kaputt.")
    assert grammar_of("de").pronoun_forms(target, index, False, is_subject=True)["masculine"] == [{index: "ihn"}]


def test_other_languages_have_no_rules():
    assert grammar_of("ro") is None and grammar_of(None) is None
    assert grammar_of("pt-BR").language == "pt"
