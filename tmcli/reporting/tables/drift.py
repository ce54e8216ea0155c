"""This module turns the result of `tmcli drift` into tables and a verdict."""

from typing import Any

from tmcli.errors import counted, listed
from tmcli.reporting.tables.table import TextTable, shortened

Result = dict[str, Any]
_MOST_CLASSES = 12
_MOST_CLUSTERS = 5
_ALARMS = {
    "accuracy": "the model fits them clearly worse",
    "classes": "the mix of classes has changed much",
    "unfamiliar": "many are of a kind that the reference lacks",
    "latest_month": "the latest month has drifted, although the whole file has not",
    "empty": "many rows have no text",
}
# An estimated drop in accuracy of this size is mentioned even if it is not significant.
_NOTABLE_DROP = 0.05
# Repeated texts are mentioned if they make up this share of the sample.
_NOTABLE_REPEATS = 0.2


def headline(result: Result) -> str:
    """Return whether the texts have drifted, as a title."""
    if result["drifted"]:
        return "The texts have drifted"
    if _may_have_fallen(result):
        return "The accuracy may have fallen, but these texts do not prove it"
    return "No drift that matters was found"


def _may_have_fallen(result: Result) -> bool:
    estimate = result["estimated_accuracy"]
    return estimate is not None and result["reference"]["accuracy"] - estimate >= _NOTABLE_DROP


def verdict(result: Result) -> list[str]:
    """Return sentences that give the reason for the headline, the estimates, and the next step."""
    reference = result["reference"]
    sentences = []
    if result["drifted"]:
        reasons = ", and ".join(_ALARMS[name] for name in result["alarms"])
        sentences.append(f"The new texts differ enough to matter: {reasons}.")
    if result["estimated_accuracy"] is not None:
        sentences.append(
            f"The estimated accuracy is {result['estimated_accuracy']:.0%}, against "
            f"{reference['accuracy']:.0%} on the reference. Without labels, it is a rough figure."
        )
    if months := [row["month"] for row in result["months"] if row.get("drifted")]:
        sentences.append(f"These months have drifted: {listed(months)}.")
    if result["repeated_share"] >= _NOTABLE_REPEATS:
        sentences.append(
            f"{result['repeated_share']:.0%} of the texts repeat another, and count only once. The "
            "accuracy over all rows can be very different, so look at the commonest texts."
        )
    if result["clusters"]:
        sentences.append(
            f"About {result['unfamiliar_share']:.0%} of the texts are of an unfamiliar kind."
        )
    if result["drifted"]:
        sentences.append(
            "To measure the loss, label a batch from `tmcli select --random`. To repair it, write "
            "the unfamiliar texts with -o FILE.xlsx, label them, and train with --add."
        )
    elif _may_have_fallen(result):
        sentences.append(
            "There is no alarm, because the change in the model's answers is within chance. To be "
            "sure, label a batch from `tmcli select --random`, and run `tmcli evaluate` on it."
        )
    elif (fewest := min(result["n"], reference["n"])) < 200:
        sentences.append(f"With {fewest} texts on one side, only a large shift can be found.")
    basis = (
        f"{result['n']:,} distinct texts, of the {result['texts_in_file']:,} in the file, were "
        f"compared with {reference['n']:,} from {reference['name']}."
    )
    if result["empty"]:
        basis += f" The file also has {counted(result['empty'], 'empty row')}."
    if result["trained_on"]:
        basis += (
            f" Left out: {counted(result['trained_on'], 'text')} that the model was trained on."
        )
    return [*sentences, basis]


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def month_table(result: Result) -> TextTable:
    """Return a row for each month. One with too few texts has no figures."""
    verdicts = {True: "drifted", False: "no drift", None: "too few"}
    rows = [
        [
            row["month"],
            verdicts[row.get("drifted")],
            f"{row['n']:,}",
            _percent(row.get("unfamiliar_share")),
            _percent(row.get("estimated_accuracy")),
        ]
        for row in result["months"]
    ]
    columns = ["Month", "Verdict", "Texts", "Unfamiliar %", "Estimated accuracy %"]
    return TextTable("Month by month", columns, rows, text_columns=2)


def class_table(result: Result) -> TextTable:
    """Return the predicted classes whose share changed by more than chance would explain."""
    changed = [row for row in result["classes"] if row["is_clear"]]
    rows = [
        [
            row["label"],
            "grew" if row["now"] > row["before"] else "shrank",
            _percent(row["before"]),
            _percent(row["now"]),
        ]
        for row in changed[:_MOST_CLASSES]
    ]
    notes = [] if rows else ["No class has clearly grown or shrunk."]
    if len(changed) > len(rows):
        notes = [f"--json has all {len(changed):,}."]
    return TextTable("Predicted classes", ["Class", "Change", "Before %", "Now %"], rows, 2, notes)


def cluster_title(number: int, cluster: Result) -> str:
    """Return a line with a cluster's size and its telling words."""
    return f"Cluster {number}, {counted(cluster['size'], 'text')}: {', '.join(cluster['words'])}"


def drift_tables(result: Result) -> list[TextTable]:
    """Return what the terminal shows, with the verdict last."""
    tables = [month_table(result)] if result["months"] else []
    if result["classes"]:
        tables.append(class_table(result))
    for number, cluster in enumerate(result["clusters"][:_MOST_CLUSTERS], start=1):
        examples = [f"  {shortened(text, 110)}" for text in cluster["examples"][:2]]
        tables.append(TextTable(cluster_title(number, cluster), [], [], notes=examples))
    return [*tables, TextTable(headline(result), [], [], notes=verdict(result))]
