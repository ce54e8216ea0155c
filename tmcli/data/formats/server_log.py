"""This module recognises the log that `tmcli serve --log` writes."""

from tmcli.data.formats.table import Table

LOG_KEYS = frozenset({"time", "model", "model_id", "text", "prediction"})


def is_server_log(table: Table) -> bool:
    """Return whether a table is a server's log, whose texts are in its column `text`."""
    return table.is_json and set(table.columns) >= LOG_KEYS
