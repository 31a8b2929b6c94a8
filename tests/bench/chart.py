"""One chart of time and memory beside the peers."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from measure import MIB, OTHER_BUILD, Job

LABELS = {
    "zip": ".pt to safetensors",
    "hf-shards": "Consolidating 4 ranks",
    "to-fused": "Fusing experts (a layout)",
    "lora": "Folding a LoRA adapter",
    "q4_k_m-steps": "GGUF in Q4_K_M",
    "task_arithmetic": "Merging four models",
}
BAR = 0.38


def draw(measured: dict[str, Job], path: Path) -> None:
    """A job's peer is its last contender, apart from another build of ferry."""
    jobs = {label: measured[name] for name, label in LABELS.items() if name in measured}
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    time, memory = figure.subplots(1, 2, sharey=True)
    for shift, index, label, colour in (
        (-BAR / 2, 0, "ferry", "#0b6fb8"),
        (BAR / 2, -1, "torch, transformers, PEFT, llama.cpp or mergekit", "#b4b4b4"),
    ):
        rows = [row + shift for row in range(len(jobs))]
        contenders = [[one for one in job.contenders if one.name != OTHER_BUILD][index] for job in jobs.values()]
        seconds = time.barh(rows, [one.median() for one in contenders], BAR, color=colour, label=label)
        time.bar_label(seconds, fmt="{:.2f}", padding=3, fontsize=8)
        peaks = memory.barh(rows, [one.peak_bytes / MIB for one in contenders], BAR, color=colour)
        memory.bar_label(peaks, fmt="{:,.0f}", padding=3, fontsize=8)
    time.set_yticks(range(len(jobs)), list(jobs))
    time.invert_yaxis()
    for axes, title in ((time, "Seconds"), (memory, "Peak memory, MiB")):
        axes.set_title(title, fontsize=10, loc="left")
        axes.set_xticks([])
        axes.margins(x=0.12)
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(path, metadata={"Date": None})
