"""Results and the station's state, as text for a terminal."""

from collections.abc import Iterator
from typing import Any

from soilfuse_calibration.runtime.flags import advice

_XRAYS = {"off": "off", "on": "ON", "may_be_on": "MAY BE ON"}


def result_line(result: dict[str, Any]) -> str:
    values = "  ".join(f"{name} {_digits(value)}" for name, value in result["values"].items() if value is not None)
    live = f" {result['live_time_s']:.0f} s" if result["live_time_s"] else ""
    sensors, flags = "+".join(result["sensors"]), " ".join(result["flags"])
    return f"{result['sample']}  {result['quality']}  {sensors}{live}  {values}  {flags}".strip()


def result_lines(result: dict[str, Any]) -> Iterator[str]:
    yield f"{result['sample']} (job {result['job']}, revision {result['revision']}): {result['quality']}"
    width = max(map(len, result["values"]), default=0)
    for name, value in result["values"].items():
        if value is None:
            yield f"  {name:{width}}  withheld"
        else:
            yield (
                f"  {name:{width}}  {_digits(value)} {result['units'][name]}".rstrip()
                + f"  ({_digits(result['lo'][name])} to {_digits(result['hi'][name])})"
            )
    for flag in result["flags"]:
        yield f"  {flag}: {advice(flag)}"


def status_lines(state: dict[str, Any], info: dict[str, Any]) -> Iterator[str]:
    yield f"Station {state['station']} is {state['state']}. X-rays: {_XRAYS[state['xrays']]}. Job: {state['job']}."
    if doing := state["doing"] or (state["prompt"] or {}).get("text"):
        yield f"Now: {doing}"
    for kind, name in info["instruments"].items():
        yield f"{kind}: {name or 'not connected'}"
    for mode, model in info["models"].items():
        yield f"{mode} model: {model['id']} for {', '.join(model['attributes'])}"
    if not info["models"]:
        yield "No model: scans are collected for a library."
    yield f"Results: {state['seq']} in stream {state['stream']}, of which {state['backlog']} wait for the broker."
    yield from (f"Waiting: {notice['text']}" for notice in state["waiting_for"])
    yield from (f"Warning: {notice['text']}" for notice in state["warnings"])
    yield from (
        f"Sample {each['sample']} (job {each['job']}) waits for {each['needs']}." for each in state["waiting_samples"]
    )


def _digits(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def table_lines(headings: list[str], rows: list[tuple[Any, ...]]) -> list[str]:
    cells = [headings, *(["-" if cell in (None, "") else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in cells]
