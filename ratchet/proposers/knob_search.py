"""Search the declared knobs with Optuna. The study is rebuilt from the rows for each proposal, so it has no state."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

from ratchet.config.loop import Knob
from ratchet.config.schema import Config
from ratchet.errors import ConfigError, MissingExtraError
from ratchet.proposers import knobs
from ratchet.proposers.base import Attempt, Proposal, Request

RANDOM_STARTS = 5
DRAWS = 12
STEP = 0.15  # of a knob's range
BEST, LATEST = 50, 150  # the attempts that the sampler is shown; its cost grows with their number


class Search:
    reads_brief = False  # so people's notes stay queued for an agent

    def __init__(self, config: Config) -> None:
        if not config.knob:
            raise ConfigError(
                "Nothing can propose: there is no agent and no [[knob]]. Give --agent claude, codex, gemini, "
                "opencode or a command; or declare knobs and run `ratchet baseline`."
            )
        try:
            import optuna
        except ImportError as error:
            raise MissingExtraError("search", "Searching knobs") from error
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.space = knobs.space(config.knob)

    def __call__(self, request: Request) -> Proposal:
        current = knobs.read(request.root, self.space)
        history = [attempt for attempt in request.history() if self._covers(attempt.params)]
        tried = _since_other_edits(request.history())
        seen = [current, *(params for attempt in tried for params in (attempt.params, attempt.params_before))]
        points = itertools.chain(
            self._steps(request.seed, current), self._draws(request, history, current), self._grid()
        )
        params = next((point for point in points if point not in seen and request.claim(point)), None)
        if params is None:
            return Proposal(stop=True, description="Every setting of the knobs has been tried.", cost_usd=0, tokens=0)
        knobs.write(request.root, self.space, params)
        description = knobs.describe_change(current, params)
        return Proposal(description=description, params=params, params_before=current, cost_usd=0, tokens=0)

    def _covers(self, params: dict[str, Any]) -> bool:
        return all(knobs.allows(knob, params.get(label)) for label, knob in self.space.items())

    def _steps(self, seed: int, current: knobs.Params) -> Iterator[knobs.Params]:
        """On half of the turns, move one knob a little: a point drawn afresh seldom beats values that were tuned."""
        chance = random.Random(seed)
        for _ in range(DRAWS if self._covers(current) and chance.random() < 0.5 else 0):
            label, knob = chance.choice(list(self.space.items()))
            yield {**current, label: _near(knob, current[label], chance)}

    def _draws(self, request: Request, history: list[Attempt], current: knobs.Params) -> Iterator[knobs.Params]:
        import optuna

        ranked = sorted(history, key=lambda attempt: _merit(request.config, attempt), reverse=True)
        ranks = {attempt.id: rank for rank, attempt in enumerate(ranked)}
        shown = [
            (attempt.params, ranks[attempt.id])
            for age, attempt in enumerate(history, -len(history))
            if ranks[attempt.id] < BEST or age >= -LATEST
        ]
        if self._covers(current):
            shown = [*(pair for pair in shown if pair[0] != current), (current, -1)]
        distributions = {label: _distribution(knob) for label, knob in self.space.items()}
        sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_STARTS, seed=request.seed % 2**32)
        study = optuna.create_study(sampler=sampler)
        for params, rank in shown:
            inside = {label: params[label] for label in self.space}
            study.add_trial(optuna.trial.create_trial(params=inside, distributions=distributions, value=rank))
        for _ in range(DRAWS):
            yield {label: _tidy(self.space[label], value) for label, value in study.ask(distributions).params.items()}

    def _grid(self) -> Iterator[knobs.Params]:
        """Points in order, for when the sampler keeps drawing ones that were tried."""
        for point in itertools.product(*map(_axis, self.space.values())):
            yield dict(zip(self.space, point, strict=True))


def _since_other_edits(history: Sequence[Attempt]) -> Iterator[Attempt]:
    """A setting that lost may win once the code around it has changed."""
    return itertools.takewhile(lambda attempt: attempt.params or attempt.decision != "keep", reversed(history))


def _merit(config: Config, attempt: Attempt) -> tuple[int, float]:
    """The sampler gets ranks: scores of different tiers cannot be compared, and a failure has none."""
    if attempt.score is not None and attempt.reason != "guard_failed":
        for place, tier in enumerate(config.tier):
            if tier.name == attempt.tier:
                return place, config.sign_of(tier) * attempt.score
    return -1, -math.inf


def _distribution(knob: Knob) -> Any:
    from optuna import distributions

    if knob.low is None or knob.high is None:
        return distributions.CategoricalDistribution(knob.choices)
    if knobs.is_whole(knob):
        return distributions.IntDistribution(int(knob.low), int(knob.high), log=knob.log)
    return distributions.FloatDistribution(knob.low, knob.high, log=knob.log)


def _near(knob: Knob, value: knobs.KnobValue, chance: random.Random) -> knobs.KnobValue:
    if knob.low is None or knob.high is None:
        return chance.choice(knob.choices)
    step = chance.gauss(0, STEP)
    moved = float(value) * (knob.high / knob.low) ** step if knob.log else float(value) + (knob.high - knob.low) * step
    moved = min(max(moved, knob.low), knob.high)
    return round(moved) if knobs.is_whole(knob) else _tidy(knob, float(moved))


def _tidy(knob: Knob, value: knobs.KnobValue) -> knobs.KnobValue:
    """People read the diffs, so give four digits unless the range is too narrow for that."""
    if not isinstance(value, float) or knob.low is None or knob.high is None:
        return value
    short = float(f"{value:.4g}")
    return short if knob.low <= short <= knob.high and abs(short - value) < (knob.high - knob.low) / 500 else value


def _axis(knob: Knob) -> Sequence[knobs.KnobValue]:
    if knob.low is None or knob.high is None:
        return knob.choices
    if knobs.is_whole(knob):
        return range(int(knob.low), int(knob.high) + 1)[:10_000]
    return sorted({float(knob.low), float(knob.high)})
