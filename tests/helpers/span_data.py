"""This module makes texts with entities at character offsets, and scores them independently."""

import json
import random
import re

LANGUAGES = {
    "thai": (
        ["เมื่อวาน{PER}เดินทางไป{LOC}โดยรถไฟ", "{PER}ชอบอาหารที่{LOC}มาก", "ที่{LOC}มีบ้านของ{PER}อยู่"],
        {"PER": ["มานะ", "ปิติ", "ชูใจ", "วีระ"], "LOC": ["ลำปาง", "สงขลา", "น่าน", "ตรัง"]},
    ),
    "korean": (
        ["{PER}는 {LOC}에 산다.", "어제 {PER}가 {LOC}에서 왔다.", "{LOC}의 집은 {PER}의 것이다."],
        {"PER": ["철수", "유나", "태민", "소라"], "LOC": ["울산", "전주", "목포", "강릉"]},
    ),
    "hyphens": (
        ["The {LOC}-based firm hired {PER}.", "{PER} took the {LOC}/{LOC} train."],
        {"PER": ["Ingrid Solberg", "Zoë", "Ann Lee"], "LOC": ["Oslo", "Norway", "Malmö", "Lima"]},
    ),
    "finnish": (
        ["{PER} asuu {LOC}ssa.", "Kirje tuli {LOC}sta {PER}lle.", "{LOC} on {PER}n koti."],
        {"PER": ["Aino", "Eero", "Liisa", "Juha"], "LOC": ["Oulu", "Vaasa", "Pori", "Kuopio"]},
    ),
    "hebrew": (
        ["{PER} גר ב{LOC}.", "המכתב הגיע מ{LOC} ל{PER}."],
        {"PER": ["דנה", "גדעון", "מרים", "בועז"], "LOC": ["חיפה", "אילת", "צפת", "לוד"]},
    ),
    "english": (
        ["The well-known firm in {LOC} hired {PER}.", "{PER} took the train to {LOC}."],
        {"PER": ["Ingrid Solberg", "Omar", "Ann Lee"], "LOC": ["Oslo", "Norway", "Paris", "Lima"]},
    ),
}


def span_rows(language, count, seed, sloppy=0.0):
    """Make rows of a text and its spans. A `sloppy` share of the spans lack their last letter."""
    templates, names = LANGUAGES[language]
    chance, rows = random.Random(seed), []
    for number in range(count):
        text, spans = "", []
        for place, part in enumerate(re.split("[{}]", chance.choice(templates))):
            if place % 2:
                name = chance.choice(names[part])
                end = len(text) + len(name) - (chance.random() < sloppy)
                spans.append([len(text), end, part])
                text += name
            else:
                text += part
        rows.append({"text": f"{text} {seed}{number:03}", "label": spans})
    return rows


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def write_splits(folder, **splits):
    for name, rows in splits.items():
        write_rows(folder / f"{name}.jsonl", rows)
    return folder


def f1_at_offsets(rows, records):
    gold = {(at, *span) for at, row in enumerate(rows) for span in row["label"]}
    found = {
        (at, entity["start"], entity["end"], entity["label"])
        for at, record in enumerate(records)
        for entity in record["entities"]
    }
    return 2 * len(gold & found) / (len(gold) + len(found))
