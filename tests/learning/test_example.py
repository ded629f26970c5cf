"""The example, from three conversations to a routed answer."""

import runpy

from tests.support import ROOT


def test_why_leads_from_the_routed_answer_to_the_users_words(capsys):
    runpy.run_path(str(ROOT / "examples" / "learn_and_route.py"))["main"]("tenure.db")
    persona, reply, why = capsys.readouterr().out.split("\n\n")
    assert persona.startswith("Ana:")
    assert [line.strip() for line in persona.splitlines()[1:]] == [
        "style: short answers (stated)",
        "interest: hiking (stated)",
        "dislike: cooking (stated)",
        "dislike: golf (stated)",
        "format: table (inferred)",
    ]
    assert "| Walk the coast path |" in reply
    assert "user message \"I've gone off cooking, to be honest. I'm really into hiking now.\"" in why
