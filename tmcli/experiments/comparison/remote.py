"""This module trains a comparison's experiments on a Dask cluster."""

import gc
from collections.abc import Iterator, Sequence

from tmcli.experiments.comparison.guards import NewWarningsFilter
from tmcli.experiments.experiment import Experiment
from tmcli.experiments.training import run_experiment
from tmcli.progress import log
from tmcli.runs.cluster import Cluster
from tmcli.runs.record import Run


def train_on(
    cluster: Cluster, experiments: Sequence[Experiment]
) -> Iterator[tuple[int, Run | Exception]]:
    """Yield each experiment's index and its run or its error, as soon as it has finished.

    The list goes from cheap to costly, and the last ones start first, so that all workers finish
    at about the same time. A run whose worker died goes on from its checkpoint on another.
    """
    futures = {
        cluster.submit(_train, experiments[index], priority=index): index
        for index in reversed(range(len(experiments)))
    }
    for future in cluster.as_completed(futures):
        try:
            run, warnings = future.result()
        except Exception as error:  # One run that fails does not stop the others.
            yield futures[future], error
            continue
        for warning in warnings:
            log.warning(warning)
        yield futures[future], run


def _train(experiment: Experiment) -> tuple[Run, list[str]]:
    warnings = NewWarningsFilter()
    with warnings.applied():
        run = run_experiment(experiment)
    gc.collect()
    return run, warnings.messages
