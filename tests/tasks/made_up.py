"""A tiny language, labelled for each task, in the files that users would bring."""

import json
import random

PEOPLE = "Ada", "Bo", "Cy", "Di"
PLACES = "Oslo", "Rome", "New York"
VERBS = {"likes": "good", "loves": "good", "hates": "bad", "fears": "bad"}
OPENINGS = "", "today", "and so"


def _parts(chance):
    """A sentence as (words, entity, role) parts."""
    parts = [
        (chance.choice(OPENINGS), None, None),
        (chance.choice(PEOPLE), "PER", "ARG0"),
        (chance.choice(list(VERBS)), None, "V"),
        (chance.choice(PLACES), "LOC", "ARG1"),
        (".", None, None),
    ]
    return [(words.split(), entity, role) for words, entity, role in parts]


def _text(parts):
    return " ".join(word for words, *_ in parts for word in words)


def _tagging(chance):
    return "".join(
        f"{word}\t{('I-' if at else 'B-') + entity if entity else 'O'}\n"
        for words, entity, _ in _parts(chance)
        for at, word in enumerate(words)
    )


def _classification(chance):
    parts = _parts(chance)
    return json.dumps({"text": _text(parts), "label": VERBS[parts[2][0][0]]})


def _entailment(chance):
    parts, feeling = _parts(chance), chance.choice(["good", "good", "unsure"])
    label = "entailment" if VERBS[parts[2][0][0]] == feeling else "contradiction"
    label = "neutral" if feeling == "unsure" else label
    return json.dumps({"sentence1": _text(parts), "sentence2": feeling, "gold_label": label})


def _qa(chance):
    parts, (question, part) = _parts(chance), chance.choice([("Who ?", 1), ("Where is it ?", 3)])
    context, answer = _text(parts), " ".join(parts[part][0])
    answers = [{"text": answer, "answer_start": context.index(answer)}]
    return json.dumps({"context": context, "question": question, "answers": answers})


def _conll(sentences):
    """Each sentence is (word, role column, coreference column) rows."""
    blocks = [
        "".join(f"d 0 {n} {w} - - - - - - * {r} {c}\n" for n, (w, r, c) in enumerate(rows))
        for rows in sentences
    ]
    return "#begin document (d); part 000\n" + "\n".join(blocks) + "\n#end document"


def _conll_rows(parts):
    rows = []
    for words, entity, role in parts:
        for at, word in enumerate(words):
            opens, closes = at == 0, at == len(words) - 1
            roles = f"({role}" * (opens and bool(role)) + "*" + ")" * (closes and bool(role))
            mention = f"({PEOPLE.index(word)})" if entity == "PER" else "-"
            rows.append((word, roles, mention))
    return rows


def _srl(chance):
    return _conll([_conll_rows(_parts(chance))])


def _coref(chance):
    return _conll([_conll_rows(_parts(chance)) for _ in range(5)])


def write(task, path, count=64, seed=0):
    chance = random.Random(seed)
    path.write_text("\n".join(globals()[f"_{task}"](chance) for _ in range(count)) + "\n", "utf-8")
    return path
