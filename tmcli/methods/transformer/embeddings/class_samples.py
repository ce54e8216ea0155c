"""This module embeds a sample of the training texts, from which a head's first weights are set."""

from dataclasses import dataclass

import numpy as np

from tmcli.data.splits.sampling import stratified_sample
from tmcli.methods.base import Job
from tmcli.methods.transformer.embeddings.cache import FeatureCache
from tmcli.progress import summed_shares

# More examples than this for each class would hardly move the class means.
_EXAMPLES_PER_CLASS = 32


@dataclass(frozen=True)
class ClassSample:
    """A `ClassSample` holds training texts of every class, with their embeddings and labels."""

    texts: list[str]
    embeddings: np.ndarray
    members: np.ndarray
    """This array of shape (texts, classes) has a 1 for each of a text's gold labels."""

    @classmethod
    def of(cls, job: Job, cache: FeatureCache) -> "ClassSample":
        """Draw a stratified sample of the job's training examples, and embed it."""
        size = _EXAMPLES_PER_CLASS * len(job.labels)
        examples = stratified_sample(job.train, size, job.settings.seed, cover=True)
        texts = [example.text for example in examples]
        members = [[label in example.labels for label in job.labels] for example in examples]
        with summed_shares(warn=False):
            return cls(texts, cache.text_embeddings(texts), np.array(members, np.float32))
