"""Optuna's search, asked and told a round at a time.

The sweep folder is the record. A study is brought up to date from it, so a stopped sweep needs no database.
"""

import warnings
from collections.abc import Collection, Sequence
from typing import Any

from jaxcluster.agents.sweeps.search import Configuration
from jaxcluster.agents.sweeps.tasks import Builder
from jaxcluster.core.errors import UsageError, import_extra

_ATTEMPTS = 200  # at one valid draw


class OptunaSearch:
    def __init__(self, builder: Builder, whole: Collection[str], study: Any, label: str) -> None:
        """`study` is the user's own, or None. `label` marks this sweep's trials within it."""
        self._optuna = import_extra("optuna", "optuna")
        spec, self._builder = builder.spec, builder
        self._spec, self._study, self._label = spec, study, label
        self._direction = f"{spec.score['goal']}imize"
        if study is not None and [one.name.lower() for one in study.directions] != [self._direction]:
            raise UsageError(f"the study must have the one direction {self._direction!r}, as the sweep's goal says")
        self._space = {name: self._distribution(axis, name in whole) for name, axis in spec.random.items()}

    def _distribution(self, axis: dict[str, list[Any]], whole: bool) -> Any:
        ((kind, values),), kinds = axis.items(), self._optuna.distributions
        if kind == "choice":
            return kinds.CategoricalDistribution(values)
        return (kinds.IntDistribution if whole else kinds.FloatDistribution)(*values, log=kind == "log_uniform")

    def next_round(self, tried: Sequence[Configuration], scores: Sequence[float | None]) -> list[Configuration]:
        """Tells the scores (None for a configuration that diverged) and asks for more, or for none at the end."""
        study = self._new_study(len(tried)) if self._study is None else self._study
        self._tell(study, tried, scores)
        last = min(len(tried) + self._spec.search["round_size"], self._spec.search["samples"])
        trials = [self._ask(study) for _ in range(len(tried), last)]
        for number, trial in enumerate(trials, len(tried)):
            trial.set_user_attr("sweep", self._label)
            trial.set_user_attr("configuration", number)
        return [trial.params for trial in trials]

    def _ask(self, study: Any) -> Any:
        """Values that are each valid may not go together. Such a draw is pruned, and another takes its place."""
        for _ in range(_ATTEMPTS):
            trial = study.ask(self._space)
            try:
                self._builder.task(trial.params)
                return trial
            except UsageError as error:
                study.tell(trial, state=self._optuna.trial.TrialState.PRUNED)
                reason = str(error)
                warnings.warn(f"Optuna's draw {trial.params} was replaced: {reason}", stacklevel=1)
        raise UsageError(f"{_ATTEMPTS} of Optuna's draws in a row were invalid; the last: {reason}")

    def _new_study(self, tried: int) -> Any:
        optuna, search = self._optuna, self._spec.search
        sampler = optuna.samplers.TPESampler(
            seed=(search["search_seed"] * 100_003 + tried) % 2**32,
            n_startup_trials=min(10, search["round_size"]),
            constant_liar=True,  # so that the trials of a round keep apart
        )
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            return optuna.create_study(sampler=sampler, direction=self._direction)
        finally:
            optuna.logging.set_verbosity(verbosity)

    def _tell(self, study: Any, tried: Sequence[Configuration], scores: Sequence[float | None]) -> None:
        states = self._optuna.trial.TrialState
        ours = [trial for trial in study.get_trials(deepcopy=False) if trial.user_attrs.get("sweep") == self._label]
        known = {trial.user_attrs.get("configuration"): trial for trial in ours if trial.state != states.FAIL}
        for number, (configuration, score) in enumerate(zip(tried, scores, strict=True)):
            # Samplers learn to avoid a pruned trial, but would ignore a failed one.
            state, trial = states.PRUNED if score is None else states.COMPLETE, known.get(number)
            if trial is None or trial.params != configuration:
                labels = {"sweep": self._label, "configuration": number}
                told = {"params": configuration, "distributions": self._space, "value": score, "state": state}
                study.add_trial(self._optuna.trial.create_trial(**told, user_attrs=labels))
            elif trial.state == states.RUNNING:
                study.tell(trial.number, score, state)
