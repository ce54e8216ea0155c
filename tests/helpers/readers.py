"""These helpers build data files and read them back as examples."""

import csv
import io

import openpyxl
from hypothesis import HealthCheck, settings

from tmcli.data.load import read_dataset
from tmcli.data.sources import open_splits
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.resolve import resolve

PROPERTY = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def read(path, split="train", **options):
    return read_data(path, **options).examples(split)


def pairs(examples):
    return [(example.text, example.label) for example in examples]


def table(rows, header=("text", "label"), **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows([header, *rows] if header else rows)
    return buffer.getvalue()


def tagged(examples):
    return [(example.tokens, example.tags) for example in examples]


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
            for cell in sheet[sheet.max_row]:
                cell.data_type = "s" if isinstance(cell.value, str) else cell.data_type
    book.save(buffer)
    return buffer.getvalue()


def read_data(path, **options):
    settings = resolve(ReadSettings, options)
    return read_dataset(str(path), open_splits(str(path), settings), settings)
