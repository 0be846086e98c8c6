"""gettext's PO files and their templates.

An empty `msgstr` is filled in, and its entry is flagged `fuzzy`. The header gets the target's language and plural
rule, unless the file is in that language already. `po_entries` reads the entries.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from deixis.corpus.decoding import declared_code_page
from deixis.formats.base import Block, joined, kept
from deixis.formats.strings.base import Edit, StringsFile
from deixis.formats.strings.icu import message_block
from deixis.formats.strings.message import Message
from deixis.formats.strings.plurals import Form, form_message, gettext_rule, numbered_forms
from deixis.formats.strings.po_entries import Entry, Field, quoted, read_entries
from deixis.formats.strings.tokens import Syntax

_CHARSET = re.compile(r'(?m)^(?:msgstr\s*)?"[^\n]*?Content-Type:[^"\\]*charset=\s*([\w.:-]+)')
_NUMBERED_PRINTF = {"c", "objc", "php", "perl", "awk", "tcl", "java-printf", "javascript", "boost"}
_PRINTF = _NUMBERED_PRINTF | {"python", "ruby", "lua", "elisp", "go"}
# These ask for a name or an address, which is no translation of them.
_CREDITS = {"translator-credits", "translator_credits", "Your names", "Your emails"}


class Catalogue(StringsFile):
    @staticmethod
    def declared_encoding(start: bytes) -> str | None:
        match = _CHARSET.search(start.decode("latin-1"))
        return declared_code_page(match[1]) if match else None

    def declaring_utf8(self, text: str) -> str:
        match = _CHARSET.search(text)
        if match is None or match[1].lower() in ("utf-8", "utf8"):
            return text
        return text[: match.start(1)] + "UTF-8" + text[match.end(1) :]

    def edits(self) -> Iterator[Edit]:
        entries = read_entries(self)
        header = next((entry for entry in entries if entry.is_header), None)
        messages = [entry for entry in entries if not entry.is_header]
        fields = _header_fields(header)
        language = fields.get("language", "")
        has_copies = self.is_source(language) and not self.is_target(language)
        has_translations = any(_is_done(entry, field, has_copies) for entry, field in _translations(messages))
        if header and has_translations:
            self.check_target(language, header.start)

        rule = fields.get("plural-forms", "")
        is_rule_ours = self.is_target(language) or (has_translations and not language)
        if not (is_rule_ours and numbered_forms(rule)):
            rule = gettext_rule(self.settings.target_language)
        edits = []
        for entry in messages:
            edits += self._entry_edits(entry, numbered_forms(rule), has_copies)
        if not edits:
            return
        changes = {}
        if self.target_tag and not self.is_target(language):
            changes["Language"] = self.target_tag.replace("-", "_")
        needs_rule = "plural-forms" in fields or any("msgid_plural" in entry.fields for entry in messages)
        if needs_rule and rule != fields.get("plural-forms"):
            changes["Plural-Forms"] = rule
        if "charset=" not in fields.get("content-type", ""):
            charset = "UTF-8" if self.encoding.startswith("utf") else self.encoding.upper().replace("_", "-")
            changes["Content-Type"] = f"text/plain; charset={charset}"
        yield from self._header_edits(header, changes)
        yield from edits

    def translated_blocks(self) -> Iterator[Block]:
        self._read()
        for entry, field in _translations(read_entries(self)):
            if not entry.is_header:
                yield message_block(self._message(entry, field.name))

    def _header_edits(self, header: Entry | None, changes: dict[str, str]) -> Iterator[Edit]:
        if header is None:
            lines = "".join(f"{name}: {value}\n" for name, value in changes.items())
            text = self._field("msgid", "") + self.line_end + self._field("msgstr", lines)
            yield Edit(0, 0, kept(text + self.line_end * 2))
            return
        field = header.translations[0]
        raw = self.text[field.start : field.end]
        for name, value in changes.items():
            # A header's field may run over several strings.
            pattern = rf'(?i)(?:(?<=")|(?<=\\n)){name}:(?:[^"\\]|\\[^n]|"\s*")*+(?:\\n)?'
            line = quoted(f"{name}: {value}\n")
            old = re.search(pattern, raw)
            if old:
                raw = raw[: old.start()] + line[1:-1] + raw[old.end() :]
            elif re.search(r'(?:\\n|")"$', raw):
                raw += self.line_end + line
            else:
                raw = raw[:-1] + '\\n"' + self.line_end + line
        yield Edit(field.start, field.end, kept(raw))

    def _entry_edits(self, entry: Entry, forms: Sequence[Form], has_copies: bool) -> list[Edit]:
        if entry.fields["msgid"].value in _CREDITS or not entry.fields["msgid"].value:
            return []
        fields = entry.translations
        sources = {"msgstr": self._message(entry, "msgid")}
        if "msgid_plural" in entry.fields:
            by_category = {"one": sources["msgstr"], "other": self._message(entry, "msgid_plural")}
            sources = {f"msgstr[{index}]": form_message(by_category, form) for index, form in enumerate(forms)}
        done = {field.name: field for field in fields if _is_done(entry, field, has_copies)}
        if sources.keys() <= done.keys():
            return []

        blocks: list[Block] = []
        for name in {**sources, **done}:
            if blocks:
                blocks.append(kept(self.line_end))
            if name in done:
                blocks.append(kept(self.text[done[name].start : done[name].end]))
            else:
                blocks.append(message_block(sources[name]).then(partial(self._translation, entry, name)))
        return [*self._fuzzy(entry), Edit(fields[0].start, fields[-1].end, joined(blocks))]

    def _message(self, entry: Entry, name: str) -> Message:
        formats = {flag.removesuffix("-format") for flag in entry.flags if flag.endswith("-format")}
        is_printf = None
        if formats & _PRINTF:
            is_printf = True
        elif any(name.startswith("no-") for name in formats):
            is_printf = False
        syntax = Syntax(is_printf, bool(formats & _NUMBERED_PRINTF), "java" if "java" in formats else "none")
        context = entry.fields["msgctxt"].value if "msgctxt" in entry.fields else ""
        notes = [" ".join(entry.comments), context, " ".join(entry.extracted_comments)]
        field = entry.fields[name]
        return self.message(field.value, field.start, notes=notes, syntax=syntax)

    def _translation(self, entry: Entry, name: str, text: str) -> str:
        """gettext wants a line end at either end of a translation exactly if the msgid has one."""
        source = entry.fields["msgid"].value
        if text.startswith("\n") != source.startswith("\n"):
            text = "\n" + text if source.startswith("\n") else text.lstrip("\n")
        if text.endswith("\n") != source.endswith("\n"):
            text = text + "\n" if source.endswith("\n") else text.rstrip("\n")
        return self._field(name, text)

    def _field(self, name: str, text: str) -> str:
        """A text of several lines gets a string for each."""
        lines = re.findall(r"[^\n]*\n|[^\n]+", text)
        if len(lines) <= 1:
            return f"{name} {quoted(text)}"
        return self.line_end.join([f'{name} ""', *map(quoted, lines)])

    def _fuzzy(self, entry: Entry) -> Iterator[Edit]:
        if "fuzzy" in entry.flags:
            return
        if entry.flags_start is None:
            yield Edit(entry.start, entry.start, kept("#, fuzzy" + self.line_end))
        else:
            yield Edit(entry.flags_start, entry.flags_start, kept(" fuzzy," if entry.flags else " fuzzy"))


def _header_fields(header: Entry | None) -> dict[str, str]:
    fields = {}
    for line in header.translations[0].value.splitlines() if header else ():
        name, _, value = line.partition(":")
        fields[name.strip().lower()] = value.strip()
    return fields


def _translations(entries: Sequence[Entry]) -> Iterator[tuple[Entry, Field]]:
    for entry in entries:
        for field in entry.translations:
            yield entry, field


def _is_done(entry: Entry, field: Field, has_copies: bool) -> bool:
    """A catalogue in the source's own language `has_copies` of its sources, which are no translations."""
    sources = [entry.fields[name].value for name in ("msgid", "msgid_plural") if name in entry.fields]
    return bool(field.value) and not (has_copies and field.value in sources)
