"""The e-mails here are model-written imitations of what mail programs produce."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simplextune.tasks.cleaning import message_of

OWN = "I cannot reset my password"
OLD = "The refund of your invoice is on its way."
GMAIL = "On Mon, 3 Mar 2025 at 09:12, Support <help@example.com> wrote:"
OUTLOOK = "From: Support <help@example.com>\nSent: 03 March 2025 09:12\nTo: Me\nSubject: Invoice"
FORWARD = "---------- Forwarded message ---------"


@pytest.mark.parametrize("mark", ["> ", ""])
@pytest.mark.parametrize(
    "introduction",
    [
        GMAIL,
        "On Mon, Mar 3, 2025 at 9:12 AM Support <\nhelp@example.com> wrote:",
        "On 03/03/2025 09:12, Support wrote:",
        "Am 03.03.2025 um 09:12 schrieb Support:",
        "Le lun. 3 mars 2025 à 09:12, Support <help@example.com> a écrit\xa0:",
        "El lun, 3 mar 2025 a las 9:12, Soporte (<help@example.com>) escribió:",
        "Il giorno lun 3 mar 2025 alle ore 09:12 Support <help@example.com> ha scritto:",
        "pon., 3 mar 2025 o 09:12 Support <help@example.com> napisał(a):",
        "2025年3月3日(月) 9:12 Support <help@example.com>:",
        "Support <help@example.com> 于2025年3月3日周一 09:12写道\uff1a",
        OUTLOOK + "\n",
        "-----Original Message-----\n" + OUTLOOK + "\n",
        "_" * 32 + "\n" + OUTLOOK + "\n",
        "De : Support\nEnvoyé : lundi 3 mars 2025 09:12\nÀ : Moi\nObjet : Facture\n",
        "*Von:* Support\n*Gesendet:* Montag, 3. März 2025\n*An:* Mich\n*Betreff:* Rechnung\n",
        "##- Please type your reply above this line -##",
    ],
)
def test_an_earlier_message_is_dropped(introduction, mark):
    text = f"{OWN}\n\n{introduction}\n{mark}{OLD}\n{mark}Billing"
    assert message_of(text) == message_of(text.replace("\n", "\r\n")) == OWN


@pytest.mark.parametrize("introduction", [GMAIL, OUTLOOK, "-----Original Message-----"])
def test_a_thread_that_an_export_put_on_one_line(introduction):
    assert message_of(" ".join(f"{OWN} {introduction} {OLD}".split())) == OWN


def test_replies_below_and_between_quotes_stay():
    text = f"{GMAIL}\n> {OLD}\nThat came.\n> Anything else?\n{OWN}"
    assert message_of(text) == f"That came.\n{OWN}"


@pytest.mark.parametrize(
    "ending",
    [
        "Kind regards,\n-- \nAccounts Payable\nWe answer your invoices within a day",
        "-- \nbilling desk",
        "best regards,\nbilling desk\nExample Ltd",
        f"> {OLD}\n> Billing",
        "Thanks,\nAccounts Payable\nExample Ltd | +44 20 7946 0000",
        "Mit freundlichen Grüßen\n\nBuchhaltung\nBeispiel GmbH",
        "Cordialement,\nService Facturation",
        "Accounts Payable\nExample Ltd\naccounts@example.com",
        "Sent from my iPhone",
        "Von meinem iPad gesendet",
        "Get Outlook for Android<https://example.com/a>",
        "This e-mail and its invoices are confidential and\nmeant for the addressee alone.",
        "Diese E-Mail enthält vertrauliche Informationen. Sind Sie nicht der Adressat, so...",
        f"Regards\nAccounts\n\nSent from my iPhone\n\n> {GMAIL}\n> {OLD}",
    ],
)
def test_signatures_and_disclaimers_are_dropped(ending):
    assert message_of(f"{OWN}\n\n{ending}") == OWN


def test_a_postscript_stays():
    assert message_of(f"{OWN}\nThanks,\nAccounts\nPS: Urgent") == f"{OWN}\nPS: Urgent"


@pytest.mark.parametrize(
    "page",
    [
        f'<div dir="ltr"><p style="color:#222">{OWN}&nbsp;</p><br></div>',
        "<html><head><title>Bill</title><style><!-- p {margin:0} --></style></head>"
        "<body><!--[if mso]>bill<![endif]--><p>I cannot\n<b>re</b>set my password<o:p></o:p></p>",
        f'<div>{OWN}</div><div class="gmail_attr">On Mon, 3 Mar 2025 at 09:12, Support &lt;<a '
        f'href="mailto:a">help@example.com</a>&gt; wrote:<br></div><blockquote>{OLD}</blockquote>',
        f"<p>{OWN}</p><hr><div><b>From:</b> Support<br><b>Sent:</b> Monday<br><b>To:</b> Me<br>"
        f"<b>Subject:</b> Invoice</div><p>{OLD}</p>",
    ],
)
def test_html_gives_the_writers_text(page):
    assert message_of(page) == OWN


def test_a_forward_keeps_its_message_unless_the_writer_has_one():
    forwarded = f"{FORWARD}\n{OUTLOOK}\n\n{OLD}\n\nRegards,\nSupport"
    assert message_of(forwarded).split() == f"Invoice {OLD}".split()
    assert message_of(f"FYI\n\n{forwarded}").split() == f"FYI Invoice {OLD}".split()
    assert message_of(f"{OWN}\n\n{forwarded}") == OWN
    assert message_of(f"Sent from my iPhone\n\n{GMAIL}\n> {OLD}") == OLD


@pytest.mark.parametrize(
    "text",
    [
        "Thanks",
        "Lovely staff.\nThanks\n",
        "Lovely staff.\r\n\r\nThanks,\r\nBut parking was awful",
        "Regards\nParking",
        "Good:\n- staff\n- food\n--\nthe wait was long",
        "Problems:\n> slow\n> rude",
        "wait < 5 min, cost > 10 -- fine <3 &amp; <name removed>",
        "The <div> is not centred",
        "My trip\nFrom: Leeds\nTo: York\nDate: 3 May 2025",
        "It broke.\nOn 3 March 2025 my doctor wrote:\nstop the tablets",
        "It broke.\nOn 2025-03-03 09:12 the log said:\n> disk full",
        "A photo\nSent from my iPhone never arrives",
        "Hello\nThis message is confidential, as my manager shouts at us.",
        "My new address is:\n\nAccounts Payable\nExample Ltd\n020 7946 0000",
    ],
)
def test_an_ordinary_text_is_unchanged(text):
    assert message_of(text) == text


PIECES = [OWN, GMAIL, OUTLOOK, FORWARD, "\n", "\n> ", " ", "-- ", "Thanks,", "<br>", "<!--", "</p>"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), min_size=1).map("".join))
def test_a_text_never_becomes_empty(text):
    assert message_of(text).strip() or not text.strip()


def test_a_deep_thread_of_bare_quotes_gives_its_first_message():
    thread = "".join(f"{'>' * depth}{GMAIL}\n" for depth in range(1100))
    assert message_of(f"{thread}> {OLD}") == OLD
