"""A plan as a picture."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from dayflip.planning.goal import Plan


def save_plot(plan: Plan, path: Path) -> None:
    """The smallest detectable lift by duration, in the format that the path's suffix names."""
    figure = Figure(figsize=(7, 4.4), layout="constrained")
    axes = figure.subplots()
    days, lift = [row.days for row in plan.durations], 100 * abs(plan.lift)
    end = 1.2 * max(days[-1], plan.days_needed or 0, plan.plain_days_needed or 0)
    ours = [row.detectable for row in plan.durations]
    plain = [row.plain_detectable for row in plan.durations]
    for label, detectable, needed, color, marker in (
        ("Plain alternating test", plain, plan.plain_days_needed, "#d55e00", "s"),
        ("dayflip", ours, plan.days_needed, "#0072b2", "o"),
    ):
        lifts = 100 * np.array([value or np.nan for value in detectable])
        axes.plot(days, lifts, color=color, marker=marker, label=label)
        beyond = [lifts[-1], lifts[-1] * (days[-1] / end) ** 0.5]
        axes.plot([days[-1], end], beyond, color=color, linestyle=":")
        if needed:
            axes.plot(needed, lift, color=color, marker="|", markersize=12)
            # One above the line and one below, since the two may be close.
            side = "top" if detectable is ours else "bottom"
            axes.text(needed, lift, f"\n{needed} days\n", color=color, ha="center", va=side)
    axes.axhline(lift, color="0.4", linewidth=1, linestyle="--", label=f"{lift:g}% lift")
    axes.set(xscale="log", yscale="log", xlabel="Days (dotted: extrapolated)")
    axes.set(
        title=f"Smallest lift found with {plan.power:.0%} power, periods of {plan.period}",
        ymargin=0.15,
    )
    for axis, unit in ((axes.xaxis, ""), (axes.yaxis, "%")):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(f"{{x:g}}{unit}")
        axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=150)
