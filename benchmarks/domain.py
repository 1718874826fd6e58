"""Model-written lessons and runs of one domain, a shop's back office, which share their words as real ones do."""

import re
from itertools import product
from pathlib import Path

ACTIONS = {
    "Exporting": "export", "Cancelling": "cancel", "Refunding": "refund", "Updating": "update", "Merging": "merge",
    "Archiving": "archive", "Approving": "approve", "Reissuing": "reissue", "Splitting": "split", "Closing": "close",
    "Importing": "import", "Reopening": "reopen", "Transferring": "transfer", "Reconciling": "reconcile",
    "Scheduling": "schedule", "Correcting": "correct",
}  # fmt: skip
THINGS = """order, invoice, shipment, subscription, credit note, gift card, purchase order, return, quote, payout,
delivery slot, price list, discount, stock count, customer account, support ticket, warranty claim, payment plan,
supplier contract, packing list, tax report, standing order, backorder, deposit, expense claim, product listing,
loyalty balance, customs form, chargeback, repair job"""
CIRCUMSTANCES = """in a foreign currency, older than 90 days, for a business customer, that is partly paid,
from the marketplace, during the month-end close, with several recipients, under dispute, from the old system,
for a tax-exempt buyer, above the approval limit, that a colleague has locked, in the Canadian store,
paid by bank transfer, with a missing address, created by phone, after the warehouse cut-off, for a reseller,
that has an attachment, flagged for fraud review, in the test environment, shared by two teams, on a public holiday,
linked to a promotion"""
FIELDS = """currency, region, due date, reason code, batch size, owner, tax rate, page token, time zone, ledger,
carrier, version, cost centre, language, warehouse, priority, start date, reference, channel, rounding mode,
contact, status"""
ADVICE = (
    "Call {tool} with {field} set explicitly, since the default is rejected.",
    "Look up the {plain} with get_{thing} first, and pass that value to {tool} unchanged.",
    "Check that the {plain} matches the {other} before you call {tool}; the API does not check it.",
    "Pass {field} as a string and leave out the {other}, or {tool} returns 422.",
    "Do not retry {tool} after a timeout. Read the {plain} back to see whether the first call worked.",
    "Ask the user to confirm the {plain} and the {other} before calling {tool}.",
    "Page through all results of list_{thing}s by {field}, because {tool} only sees the first hundred.",
    "Use the {plain} from the original record, not from the request, and record the {other} in the notes.",
    "Run {tool} with dry_run first, and stop if the {plain} in the preview differs from the {other}.",
    "Clear the {plain} before {tool}, then set the {other} again, as it is silently reset.",
    "Hand it to the finance team unless the {plain} is already approved; {tool} cannot be undone.",
    "Wait until the {plain} is final, then call {tool} once for each {other}.",
    "Send the {plain} in ISO format; anything else makes {tool} succeed without changing the {other}.",
    "Never guess the {plain}. If it is missing, search by {other} and show the user the matches.",
    "Take the lock with lock_{thing} before {tool}, and release it even when the {plain} is refused.",
    "Amounts are in cents for {tool}, so convert them, and round by the {plain} rather than the {other}.",
    "Prefer bulk_{tool} over single calls, grouped by {plain}, to stay under the rate limit.",
    "Tell the customer that the {plain} will change, and quote the new {other} from the response.",
    "An empty list from {tool} means that the {plain} filter is wrong, not that nothing exists.",
    "Include an idempotency key built from the {plain} and {other}, or {tool} may run twice.",
    "Refuse politely and offer a replacement, as policy forbids {tool} once the {plain} is fixed.",
    "Attach the signed form, then give its id as {field}; {tool} ignores a link.",
    "Use the v2 endpoint of {tool}, which accepts a null {plain} where v1 raises KeyError.",
    "Verify the caller by e-mail and {other} before you reveal or alter the {plain}.",
)


def listed(text):
    return re.split(r",\s+", text)


def make_rules(count, dice):
    """Lessons, each a situation of its own and what to do in it."""
    situations, fields = list(product(ACTIONS, listed(THINGS), listed(CIRCUMSTANCES))), listed(FIELDS)
    rules = []
    for action, thing, circumstance in dice.sample(situations, count):
        (field, other), name = dice.sample(fields, 2), thing.replace(" ", "_")
        values = {"tool": f"{ACTIONS[action]}_{name}", "field": field.replace(" ", "_"), "plain": field, "other": other}
        article = "an" if thing[0] in "aeiou" else "a"
        rules.append((f"{action} {article} {thing} {circumstance}", dice.choice(ADVICE).format(thing=name, **values)))
    return rules


def read_rules(playbook):
    """The bullets of a real playbook, each cut after its first clause, without the marks that JSON escapes."""
    bullets = re.findall(r"^\[[\w-]+\] (.*)", Path(playbook).read_text(encoding="utf-8"), re.MULTILINE)
    plain = (" ".join(re.sub(r"[^\w .,:()'-]", " ", bullet).split()) for bullet in bullets)
    cut = (re.fullmatch(r"(.{15,120}?)[:,.] (.{30,})", text) for text in plain)
    return list({match[1]: (match[1].strip(), match[2][:400].strip()) for match in cut if match}.values())


def make_traces(rules, copies, dice):
    traces = []
    for when, do in rules * copies:
        tool = next(iter(re.findall(r"[a-z]+_\w+", do)), "submit")
        calls = [f"search(query={dice.choice(listed(FIELDS))!r})", "get_settings()", *[f"{tool}(all=True)"] * 6]
        steps = (
            f"Step {n}: called {call}, which returned {200 if n < 3 else 422} (request {dice.randrange(10**6)})."
            for n, call in enumerate(calls, 1)
        )
        traces.append(
            {
                "question": f"Request {dice.randrange(10**5)}: {when}, for the monthly report.",
                "reasoning": "\n".join(steps),
                "answer": "It is done.",
                "feedback": f"Nothing was done. {when} => {do}",
            }
        )
    dice.shuffle(traces)
    return traces


def make_book(rules):
    skills = {
        f"context-{number:05d}": {"section": "context", "keywords": when.split()[-2:], "issue": when, "insight": do}
        for number, (when, do) in enumerate(rules, 1)
    }
    skills = {key: {"id": key, **skill} for key, skill in skills.items()}
    return {"schema_version": "2", "skills": skills, "next_id": len(skills)}
