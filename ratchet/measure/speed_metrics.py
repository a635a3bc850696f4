"""Add to what a run reported: a suite's benchmarks, and what ratchet measured. Then bring all to the pinned units."""

from collections.abc import Callable, Mapping

from ratchet.config.patterns import matching
from ratchet.config.schema import SUITE, Config, Tier
from ratchet.errors import InputError
from ratchet.measure.formats import FinishedRun
from ratchet.measure.pinned_metrics import in_units
from ratchet.measure.values import Value


def with_suite(
    config: Config, tier: Tier, values: Mapping[str, Value], output: Callable[[], FinishedRun]
) -> dict[str, Value]:
    """The score is a time if it is minimized and a rate if it is maximized, so that faster is better either way."""
    wanted, metric = config.wanted_on(tier), config.metric_of(tier)
    if tier.role == "check":  # tests may run benchmarks too, in ways that give no time
        wanted = [guard.metric for guard in tier.guard]
    if not any(name.partition(".")[0] == SUITE for name in wanted):
        return in_units(values, config.units)
    from ratchet.measure.formats import benchmarks

    suite = reading.values if (reading := benchmarks.read(output(), wanted)) else {}
    if metric in suite and config.direction_of(tier) == "maximize":
        suite[metric] = Value(1 / suite[metric].value, "ops/s")
    if not suite and metric == SUITE and tier.role != "check" and (SUITE not in values or values[SUITE].flaw):
        raise InputError(f"standard output holds no benchmark of {benchmarks.TOOLS}, nor does a `result_file`")
    return in_units(values, config.units) | suite


def units_of(config: Config, tier: Tier, values: Mapping[str, Value]) -> dict[str, str]:
    """Of the metrics that are compared. A suite's benchmarks are always in seconds."""
    names = (name for pattern in config.wanted_on(tier) for name in matching(pattern, values))
    score = config.metric_of(tier)
    return {
        name: values[name].unit
        for name in names
        if values[name].unit and (name == score or not name.startswith(f"{SUITE}."))
    }
