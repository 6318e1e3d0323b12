"""A help desk that streams its answers, has a pass of its own, and lets a sidecar choose its model and its tools.

    python examples/help_desk.py SIDECAR_URL RECORDS_FILE

It needs ANTHROPIC_API_KEY, and for the sidecar OPENAI_API_KEY. `python/tests/test_choices.py` runs it against
stand-ins for both.
"""

import sys

import anthropic
import tersec

TOOLS = {
    "orders_log": "Returns the delivery log of the customer's order.",
    "orders_invoice": "Returns its invoice.",
    "mail_send": "Sends the customer a mail.",
}
BUNDLES = {"look up": ["orders_*"], "write": ["mail_*"]}
CANDIDATES = {"claude-haiku-4-5": "Routine questions.", "claude-sonnet-5": "Disputes and refunds."}


def run(tool: str) -> str:
    """The desk's own systems."""
    if tool == "orders_log":
        scans = [f"INFO parcel {7919 * hub % 10007} passed hub {hub} in {31 * hub % 97} minutes" for hub in range(400)]
        return "\n".join([*scans, "ERROR the van broke down, so delivery moves to Friday"])
    return "Paid in full." if tool == "orders_invoice" else "Sent."


def only_trouble(result: tersec.Fragment) -> tersec.Offer | None:
    """A pass: the log without its routine lines, which the model can still recall."""
    if result.tool != "orders_log":
        return None
    trouble = [line for line in result.text.splitlines() if not line.startswith("INFO")]
    return tersec.Offer("\n".join(trouble), loses="routine scans", chance=0.005)


def main(sidecar: str, records: str) -> None:
    client = tersec.wrap(
        anthropic.Anthropic(),
        passes={"only_trouble": only_trouble},
        bundles=BUNDLES,
        candidates=CANDIDATES,
        scorers={"sidecar": sidecar, "sidecar_model": "gpt-5.4-mini"},
        records=records,
        on_outcome=lambda outcome: print(f"\n[{outcome.model}, {outcome.bundle or 'all tools'}]"),
    )
    context = tersec.Context("claude-sonnet-5").system("You run a help desk. Find out first, then write.")
    for name, description in TOOLS.items():
        context.tool(name, description, {"type": "object", "properties": {}})
    context.user("Where is my parcel?")

    has_written = False
    while context.answer is None or context.calls:
        for call in context.calls:
            context.result(call.id, run(call.tool))
            has_written |= call.tool == "mail_send"
        with context.send(client, stream=True, extra_headers={"x-tersec-model": "auto"}) as stream:
            for words in stream.text_stream:
                print(words, end="", flush=True)

    tersec.record_task(client, succeeded=has_written)
    totals = tersec.totals(client)
    print(f"${totals.dollars:.4f}, of which the sidecar took ${totals.sidecar_dollars:.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
