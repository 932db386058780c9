"""The `myna info` command: surprisal, code lengths, entropy and divergence of distributions typed as arguments."""

import json
import math
from typing import Annotated, Any, NamedTuple

import typer

UNITS = {2.0: "bits", math.e: "nats", 10.0: "hartleys"}


class Distribution(NamedTuple):
    names: list[str] | None
    probabilities: list[float]


def info(
    p: Annotated[str, typer.Argument(metavar="P", help="What happens: 0.75,0.25 or 3,1 or sun=75%,rain=25%.")],
    q: Annotated[str | None, typer.Argument(metavar="Q", help="What a model believes, in the same form.")] = None,
    base: Annotated[str, typer.Option(help="The base of the logarithm: 2 for bits, e for nats.")] = "2",
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object. Infinity is null.")] = False,
) -> None:
    """Show each outcome's surprisal and code, the entropy, and what believing Q would cost."""
    truth = _parse(p, "P")
    belief = None if q is None else _align(_parse(q, "Q"), truth)
    result = _measure(truth, belief, _parse_base(base))
    if as_json:
        typer.echo(json.dumps(_without_infinity(result), allow_nan=False))
    else:
        _show(result)


def _parse_base(text: str) -> float:
    base = math.e if text == "e" else _number(text, "--base")
    if base <= 1:
        raise typer.BadParameter(f"{text!r} is not above 1", param_hint="--base")
    return base


def _number(text: str, argument: str) -> float:
    """Read 0.25, 25% or 1/4."""
    top, slash, bottom = text.strip().removesuffix("%").partition("/")
    try:
        value = float(top) / (float(bottom) if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise typer.BadParameter(f"{text!r} is not a number", param_hint=argument) from None
    if not 0 <= value < math.inf:
        raise typer.BadParameter(f"{text!r} must be finite and not negative", param_hint=argument)
    return abs(value) / (100 if text.strip().endswith("%") else 1)


def _parse(text: str, argument: str) -> Distribution:
    items = [item.rpartition("=") for item in text.split(",")]
    counts = [_number(number, argument) for _, _, number in items]
    largest = max(counts)
    if largest == 0:
        raise typer.BadParameter("at least one outcome must be above 0", param_hint=argument)
    # Scaling by a power of two rounds nothing, and keeps the total of huge counts finite.
    counts = [math.ldexp(count, -math.frexp(largest)[1]) for count in counts]
    total = math.fsum(counts)
    probabilities = [count / total for count in counts]
    if "=" not in text:
        return Distribution(None, probabilities)

    names = [name.strip() for name, _, _ in items]
    seen = set()
    for name in names:
        if not name:
            raise typer.BadParameter("name every outcome or none", param_hint=argument)
        if name in seen:
            raise typer.BadParameter(f"{name!r} appears twice", param_hint=argument)
        seen.add(name)
    return Distribution(names, probabilities)


def _align(belief: Distribution, truth: Distribution) -> Distribution:
    """Put Q's outcomes in P's order: by name if both have names, else by position."""
    if belief.names and truth.names:
        if unmatched := sorted(set(belief.names) ^ set(truth.names)):
            raise typer.BadParameter(f"{unmatched[0]!r} must be in both P and Q", param_hint="Q")
        by_name = dict(zip(belief.names, belief.probabilities, strict=True))
        return Distribution(truth.names, [by_name[name] for name in truth.names])
    if len(belief.probabilities) != len(truth.probabilities):
        counts = f"P has {len(truth.probabilities)} outcomes and Q has {len(belief.probabilities)}"
        raise typer.BadParameter(counts, param_hint="Q")
    return belief


def _measure(truth: Distribution, belief: Distribution | None, base: float) -> dict[str, Any]:
    from myna import info as measures  # Here, so that --help does not wait for NumPy.

    p = truth.probabilities
    lengths = measures.code_lengths(p).tolist()
    columns = {
        "name": truth.names or (belief and belief.names) or [str(i + 1) for i in range(len(p))],
        "probability": p,
        "surprisal": measures.surprisal(p, base=base).tolist(),
        "code_length": lengths,
        "code": _codewords(lengths),
    }
    totals = {
        "entropy": float(measures.entropy(p, base=base)),
        "perplexity": float(measures.perplexity(p)),
        "mean_code_length": math.fsum(share * length for share, length in zip(p, lengths, strict=True)),
    }
    if belief:
        q = belief.probabilities
        columns |= {"q_probability": q, "q_surprisal": measures.surprisal(q, base=base).tolist()}
        totals["cross_entropy"] = float(measures.cross_entropy(p, q, base=base))
        totals["kl_divergence"] = float(measures.kl_divergence(p, q, base=base))
    outcomes = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return {"base": base, "unit": UNITS.get(base, f"base-{base:g} digits"), "outcomes": outcomes, **totals}


def _codewords(lengths: list[int]) -> list[str]:
    """The canonical prefix code with these lengths: count upwards, from the shortest codeword to the longest."""
    words = [""] * len(lengths)
    code = previous = 0
    for length, outcome in sorted((length, outcome) for outcome, length in enumerate(lengths) if length):
        code <<= length - previous
        words[outcome] = format(code, f"0{length}b")
        code, previous = code + 1, length
    return words


def _without_infinity(value: Any) -> Any:
    """JSON has no infinity."""
    if isinstance(value, dict):
        return {key: _without_infinity(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_infinity(item) for item in value]
    return None if value == math.inf else value


def _format(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.2e}" if 0 < value < 0.001 else f"{value:.3f}"
    # Control characters in a name would otherwise be commands to the terminal.
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def _show(result: dict[str, Any]) -> None:
    from rich.console import Console  # Here, so that --json does not wait for it.
    from rich.table import Column, Table

    unit = result["unit"]
    headings = {
        "name": "Outcome",
        "probability": "P",
        "surprisal": f"Surprisal ({unit})",
        "code_length": "Code bits",
        "code": "Code",
        "q_probability": "Q",
        "q_surprisal": "Surprisal in Q",
    }
    columns = [
        Column(headings[key], justify="left" if isinstance(value, str) else "right", overflow="fold")
        for key, value in result["outcomes"][0].items()
    ]
    table = Table(*columns, box=None, pad_edge=False)
    for outcome in result["outcomes"]:
        table.add_row(*map(_format, outcome.values()))
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table)
    console.print()
    for key, label, suffix in [
        ("entropy", "Entropy", unit),
        ("perplexity", "Perplexity", "equally likely outcomes"),
        ("mean_code_length", "Mean code length", "bits"),
        ("cross_entropy", "Cross-entropy", unit),
        ("kl_divergence", "KL divergence", f"{unit} wasted by believing Q"),
    ]:
        if key in result:
            console.print(f"{label:<17} {_format(result[key])} {suffix}")
