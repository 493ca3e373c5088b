"""What the writer of a text wrote: no HTML, quoted reply, signature or disclaimer.

Every text passes through here, and most are not e-mails. The reply parsers on PyPI assume that
they are: they cut at a list item or at "Thanks,", or know few languages. So each rule below needs
two signs of a mail program's work. Every pattern is bounded, which keeps the time linear.
"""
# ruff: noqa: RUF001

import html
import re
from collections.abc import Iterator


def message_of(text: str) -> str:
    """The text without HTML, quoted replies, signatures and disclaimers.

    A text with none of these comes back as it is. If the writer added nothing to a quoted or
    forwarded message, the result is that message.
    """
    if not _MAY_BE_MAIL.search(text):
        return text
    plain = _without_html(text) if _HTML.search(text) else text
    lines = _RUN_IN.sub(r"\n\g<0>\n", plain).splitlines()
    kept: list[str] = []
    words = 0
    for message, forwards in _messages(lines):
        own = _without_signature(_without_notices(_without_last_quote(message)))
        kept += own
        words += len(_WORD.findall(" ".join(own)))
        if words > (_COVER_NOTE_WORDS if forwards else 0):
            break
    return (plain if kept == lines else "\n".join(kept).strip()) or plain or text


_MAY_BE_MAIL = re.compile(r"[\n\r<:]|---")
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_]+|[\u2600-\u27bf\U0001f300-\U0001faff]")
_COVER_NOTE_WORDS = 3  # "FYI, see below" says nothing without the message that it forwards.

# HTML

_BLOCKS = "p|div|br|hr|li|ul|ol|tr|table|h[1-6]|pre|blockquote|body|html"
_HTML = re.compile(rf"</(?:{_BLOCKS}|a|b|i|u|em|strong|span|font|td)>|<br ?/?>|^<p>", re.I)
_TAG = re.compile(r"<!--|-->|<![^<>]*>|<(/?)([a-z][a-z0-9]*(?::[a-z]+)?)(?:\s[^<>]*)?/?>", re.I)
_BLOCK = re.compile(_BLOCKS)
_UNSEEN = {"style": "</style>", "script": "</script>", "title": "</title>", "<!--": "-->"}


def _without_html(text: str) -> str:
    """The text that a browser shows, with "> " before each line of a block quote.

    `html.parser` would also drop an address in angle brackets, and takes quadratic time on
    unclosed tags in some of the Pythons that we support.
    """
    if text.lstrip().startswith("<"):  # Elsewhere the tags are strays in a plain text.
        text = " ".join(text.split())
    parts, position, depth, hidden_until = [], 0, 0, None
    for tag in _TAG.finditer(text):
        before, position = text[position : tag.start()], tag.end()
        closes, name = tag[1], (tag[2] or tag[0]).lower()
        if hidden_until:
            hidden_until = None if tag[0].lower().endswith(hidden_until) else hidden_until
            continue
        parts.append(before)
        hidden_until = None if closes else _UNSEEN.get(name)
        if name == "blockquote":
            depth = max(0, depth + (-1 if closes else 1))
        if _BLOCK.fullmatch(name):
            parts.append("\n> " if depth else "\n")
        elif name in ("td", "th"):
            parts.append(" ")
    shown = html.unescape("".join(parts) + text[position:])
    lines = (" ".join(line.split()) for line in shown.splitlines())
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line for line in lines if line != ">")).strip()


# Earlier messages

_WROTE = (
    "wrote|writes|schrieb|a écrit|escribió|escreveu|ha scritto|schreef|geschreven|skrev|kirjoitti"
    "|napisał|pisze|napsal|написал|пишет|yazdı|写道|寫道|書きました|のメール|작성|كتب"
)
_FROM = "From|Von|De|Da|Van|Från|Fra|Od|От|Kimden|Lähettäjä|发件人|寄件者|差出人|보낸 사람"
_SUBJECT = (
    "Subject|Betreff|Objet|Sujet|Asunto|Assunto|Oggetto|Onderwerp|Ämne|Emne|Temat|Předmět|Тема"
    "|Konu|Aihe|主题|主旨|件名|제목"
)
_FORWARDED = (
    "forwarded message|weitergeleitete|message transféré|message réexpédié|mensaje reenviado"
    "|mensagem encaminhada|messaggio inoltrato|doorgestuurd bericht|vidarebefordrat meddelande"
    "|пересылаемое сообщение|转发的?邮件|転送メッセージ"
)
_ORIGINAL = (
    "original message|ursprüngliche nachricht|message d.origine|mensaje original|mensagem original"
    "|messaggio originale|oorspronkelijk bericht|исходное сообщение|原始邮件|元のメッセージ"
    "|(?:type your )?reply above this line"
)
_COLON = r"\s?[:\uff1a]"
_VERB = re.compile(_WROTE)
_ADDRESS = re.compile(r"@[\w.-]{3,80} ?>")
_YEAR = re.compile(r"(?:19|20)\d\d|\d[./-]\d\d?[./-]\d\d")
_CLOCK = re.compile(r"\d[:h]\d\d|kl[.o] \d")
_RULE = re.compile(rf"^[#-]{{2,}}[^-]{{0,9}}(?:{_ORIGINAL}|{_FORWARDED})", re.I)
_FORWARD = re.compile(rf"^[^:]{{0,12}}(?:{_FORWARDED})[^:]{{0,12}}[:-]$", re.I)
_FIELD = re.compile(rf"\*?(?:({_FROM})|({_SUBJECT})|[^\W\d][\w -]{{0,14}}){_COLON}\*?")
_FORWARD_SUBJECT = re.compile(r"\s*(?:fwd?|wg|tr|rv|enc) ?:", re.I)
# Some exports put a whole thread on one line.
_RUN_IN = re.compile(
    r"(?<=[^\s>] )(?:"
    rf"(?:On|Am|Le|El|Il|Em|Op) [^\n\d]{{0,16}}\d[^\n]{{0,30}}\d:\d\d[^\n]{{0,120}}?"
    rf"(?:{_WROTE})[^\n:]{{0,100}}:"
    rf"|-{{3,12}} ?(?i:{_ORIGINAL}|{_FORWARDED}) ?-{{3,12}}"
    rf"|(?:{_FROM}) ?:[^\n]{{0,100}}?@[^\n]{{0,300}}? (?:{_SUBJECT}) ?:)"
)
_RUN_IN_HEADER = re.compile(rf"(?:{_FROM}) ?:.{{0,400}} (?:{_SUBJECT}) ?:$")


def _messages(lines: list[str]) -> Iterator[tuple[list[str], bool]]:
    """The lines of each message of a thread, newest first, and whether it forwards the next."""
    bare = [line.lstrip("> \t").rstrip() for line in lines]
    message: list[str] = []
    quoted: list[str] = []
    row, quoting, forwards = 0, False, False
    while row < len(lines):
        length, subject = _introduction(bare, lines, row)
        if quoting and _is_quoted(lines[row]):
            quoted.append(bare[row])
            length = 1
        elif not length:
            message.append(lines[row])
            length = 1
        else:
            forwards = bool(_FORWARD.match(bare[row]) or _FORWARD_SUBJECT.match(subject))
            # The writer may go on below or between the lines that are marked as quoted.
            quoting = _quote_follows(lines, row + length)
            while message and not message[-1].strip("_- "):  # Outlook draws a rule here.
                message.pop()
            if not quoting:
                if message:
                    yield message, forwards
                message = [subject.strip()] if subject else []
        row += length
    yield message, forwards and bool(quoted)
    if quoted:
        yield from _messages(quoted)


def _introduction(bare: list[str], lines: list[str], row: int) -> tuple[int, str]:
    """How many lines from this one a mail program wrote above a message, and its subject."""
    line = bare[row]
    if not line or len(line) > 500:
        return 0, ""
    if _RULE.match(line) or _FORWARD.match(line) or _RUN_IN_HEADER.match(line):
        return 1, ""
    if (field := _FIELD.match(line)) and field[1]:
        return _header(bare[row : row + 16])
    # "On 3 March 2025 at 09:12, Support <help@example.com> wrote:", perhaps wrapped.
    dated = bool(_YEAR.search(line) and _CLOCK.search(line))
    wrapped = dated and not line.endswith((":", "\uff1a", ".", "!", "?"))
    end = row + 1 + wrapped
    whole = " ".join(bare[row:end])
    if not whole.endswith((":", "\uff1a")) or len(_CLOCK.findall(whole)) > 1 + (not wrapped):
        return 0, ""
    named = bool(_VERB.search(whole)) + bool(_ADDRESS.search(whole))
    return (end - row if named and named + dated + _quote_follows(lines, end) > 1 else 0), ""


def _header(lines: list[str]) -> tuple[int, str]:
    """The length and the subject of a block of three or more fields with a subject among them."""
    length, fields, subject = 0, 0, None
    for row, line in enumerate(lines):
        if field := _FIELD.match(line):
            length, fields = row + 1, fields + 1
            subject = line[field.end() :] if field[2] else subject
        elif (line and "@" not in line) or (not line and subject is not None):
            break
    return (length, subject) if subject is not None and fields > 2 else (0, "")


def _without_last_quote(lines: list[str]) -> list[str]:
    """The lines but a last paragraph of quoted sentences. Short lines after ">" are a list."""
    own, _, last = "\n".join(lines).rstrip().rpartition("\n\n")
    quoted = last.strip().split("\n")
    is_quote = all(map(_is_quoted, quoted)) and len(quoted[0].split()) > 8
    return own.split("\n") if is_quote and own.strip()[-1:] not in ("", ":") else lines


def _is_quoted(line: str) -> bool:
    return line.lstrip(" \t").startswith(">")


def _quote_follows(lines: list[str], row: int) -> bool:
    return _is_quoted(next((line for line in lines[row : row + 4] if line.strip()), ""))


# Signatures, and what programs add

_SENT_FROM = re.compile(
    r"(?:sent (?:from|via|with)|get|von meinem|gesendet (?:von|mit)|envoyé (?:de|depuis|à partir)"
    r"|enviado d\w+|inviato da\w*|ver\w+ (?:vanaf|met)|skickat från|sendt fra|wysłane z"
    r"|отправлено \w+) [\w ]{0,16}?(?:iphone|ipad|android|galaxy|samsung|outlook|mail|phone)"
    r"(?: (?:for|für|pour|para|per) \w+| galaxy| smartphone| phone| device| gesendet)*"
    r"\.? ?(?:<http\S+>)?|发自我的 ?\w+|\w+から送信"
    r"|\W*(?:caution|warning|external)\b.{0,40}(?:originated|sent|came) from outside.*",
    re.I,
)
_DISCLAIMER = re.compile(
    r"\W{0,9}(?:[\w ]{0,30}: ?)?(?:this|the (?:information|contents?)|diese|ce|cet|est[ea]"
    r"|quest[oa]|dit|deze)\b"
    r".{0,50}?(?:mail|messag|communication|nachricht|courriel|mensa[jg]e|correo|bericht)"
    r"(?=.{0,200}(?:confiden[tcz]|privileged|vertraulich|riservat|vertrouwelijk))"
    r"(?=.{0,400}(?:intended|recipient|addressee|in error|delete|adressat|empfänger|irrtümlich"
    r"|destinat|geadresseerde))",
    re.I,
)
_SIGN_OFF = re.compile(
    r"(?i:(?:with )?(?:(?:kind|best|warm|many)(?:est)? )?(?:regards|wishes|thanks)|thank you|best"
    r"|thanks (?:again|in advance|(?:and|&) regards)|cheers|(?:yours )?(?:sincerely|faithfully)"
    r"|all the best|(?:mit )?(?:\w+ )?gr(?:ü|ue|u)(?:ß|ss)(?:en?)?|mfg|vielen dank|danke"
    r"|(?:bien )?(?:cordialement|à vous)|(?:\w+ )?salutations|merci(?: d.avance)?"
    r"|(?:un )?saludos?(?: cordiales)?|atentamente|(?:muchas )?gracias|atenciosamente|obrigad[oa]"
    r"|cumprimentos|(?:cordiali |distinti )?saluti|grazie|(?:met )?(?:vriendelijke )?groet(?:en)?"
    r"|(?:med )?v[eä]nn?liga? h[iä]ls\w+|mvh|pozdrawiam|z poważaniem|s pozdravem|\w уважением"
    r"|saygılarımla|此致|敬具|よろしくお願い(?:いた)?します|감사합니다)"
    r"(?:[,.!\u3002]|, [A-Z]\w+(?: [A-Z]\w+)?)?"
)
_CONTACT = re.compile(r"\w@\w|www\.|https?:|\d[\d ()./-]{7,20}\d")
_POSTSCRIPT = re.compile(r"p\.? ?s\b", re.I)
_SIGNATURE_LINES = 15


def _without_notices(lines: list[str]) -> list[str]:
    """The lines but "Sent from my iPhone", and but a disclaimer up to its paragraph's end."""
    kept: list[str] = []
    in_disclaimer = False
    for row, line in enumerate(lines):
        if not line.strip():
            in_disclaimer = False
        elif row and not in_disclaimer:
            opening = " ".join(each[:500].strip() for each in lines[row : row + 6])
            found = _DISCLAIMER.match(opening)
            in_disclaimer = found is not None and found.end() <= len(line)
        if not (in_disclaimer or _SENT_FROM.fullmatch(line.strip()[:500])):
            kept.append(line)
    return kept


def _without_signature(lines: list[str]) -> list[str]:
    """The lines but a closing block of name and address. Sentences in it, such as a P.S., stay."""
    filled = [row for row, line in enumerate(lines) if line.strip()]
    for place in range(max(1, len(filled) - _SIGNATURE_LINES), len(filled) - 1):
        row = filled[place]
        first, *rest = (lines[each].strip() for each in filled[place:])
        if lines[row] == "-- ":  # The separator of RFC 3676.
            return lines[:row]
        signed = (first == "--" or _SIGN_OFF.fullmatch(first)) and (
            rest[0] == "--"
            or _is_name(rest[0])
            or (first.endswith(",") and len(rest) > 1 and not any(map(_is_sentence, rest[:2])))
        )
        card = (  # A paragraph of a name, a title and a number that nothing announces.
            not lines[row - 1].strip()
            and not lines[filled[place - 1]].rstrip().endswith(":")
            and 2 <= len(rest) <= 6
            and " " in first
            and _is_name(first)
            and _is_name(rest[0])
            and any(map(_CONTACT.search, rest))
            and not any(map(_is_sentence, rest))
        )
        if signed or card:
            own = rest[: rest.index("--")] if "--" in rest else rest
            return lines[:row] + [line for line in own if _is_sentence(line)]
    return lines


def _is_name(line: str) -> bool:
    """Whether the line is a few capitalised words, as a person's or a department's name is."""
    words = re.findall(r"[^\W\d_]+", line[:80])
    small = [word for word in words if word[0].islower() and len(word) > 3]
    longest = 8 if line[0].lower() == line[0].upper() else 60  # Chinese has no spaces or capitals.
    plain = line[0].isalpha() and not line[0].islower() and line[-1] not in "!?:\u3002"
    return plain and len(line) <= longest and len(words) <= 6 and not small


def _is_sentence(line: str) -> bool:
    small = sum(word[0].islower() for word in line.split())
    return bool(_POSTSCRIPT.match(line)) or small >= (6 if _CONTACT.search(line) else 3)
