"""The settings stay flat, and the tables of tasks and methods agree with the options."""

from inspect import get_annotations
from typing import get_args

import pytest

from tmcli.api.commands import COMMANDS
from tmcli.methods.registry import METHODS
from tmcli.scoring.metrics import METRICS
from tmcli.settings.fields import Settings, setting_names
from tmcli.settings.method_options import Baseline
from tmcli.settings.methods import BASELINE_SETTINGS
from tmcli.settings.tasks import TASKS, TaskName
from tmcli.tasks import task_for

KINDS = [row.settings for row in (*COMMANDS, *METHODS.values())]


@pytest.mark.parametrize("kind", dict.fromkeys(KINDS), ids=lambda kind: kind.__name__)
def test_settings_list_independent_groups(kind):
    groups = [base for base in kind.__bases__ if base is not Settings]
    assert all(group.__bases__ == (Settings,) for group in groups)
    names = [name for group in groups for name in get_annotations(group)]
    assert len(names) == len(set(names))


def test_the_choices_of_task_are_the_rows_of_the_task_table():
    assert set(get_args(TaskName)) == TASKS.keys()
    assert {task_for(name).headline_metric for name in TASKS} <= METRICS.keys()


def test_the_choices_of_baseline_are_its_rows_of_the_registry():
    baselines = {name for name, row in METHODS.items() if row.command == "baseline"}
    assert set(get_args(Baseline)) == BASELINE_SETTINGS.keys() == baselines


@pytest.mark.parametrize("method", [name for name, row in METHODS.items() if row.needs_labels])
def test_a_methods_command_and_tune_take_all_its_settings(method):
    commands = {command.name: setting_names(command.settings) for command in COMMANDS}
    row = METHODS[method]
    assert setting_names(row.settings) <= commands[row.command] & commands["tune"]
