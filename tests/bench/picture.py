"""Draws the curves with gnuplot: a row for each kind of traffic and load, a column for each measure."""
import subprocess
from pathlib import Path

from report import MEASURES, Results
from rig import GATEWAYS, find_program
from workloads import IN_FLIGHT, RATES

PANELS = (("commands", "Commands", IN_FLIGHT), ("commands-paced", "Commands", RATES),
          ("telemetry", "Telemetry", IN_FLIGHT), ("telemetry-paced", "Telemetry", RATES))
TITLES = ("CPU a message", "median latency", "99th percentile")
STYLES = ("lc '#0072B2' pt 7 lw 2", "lc '#009E73' pt 5 lw 2",
          "lc '#777777' pt 9 dt 2", "lc '#D55E00' pt 11 dt 2")


def draw(results: Results, file: Path) -> None:
    panels = [panel for panel in PANELS if panel[0] in results]
    script = [f"set terminal svg size 1020,{250 * len(panels)} font 'sans,12' background 'white'",
              f"set multiplot layout {len(panels)},{len(MEASURES)}",
              "set logscale x; set grid; set pointsize 0.5"]
    for workload, traffic, points in panels:
        loads = [point.rate or point.window for point in points]
        script += [f"set xtics ({', '.join(map(str, loads))}); set xrange [{loads[0]}/1.3:{loads[-1]}*1.3]",
                   f"set xlabel '{'messages a second' if points[0].rate else 'messages in flight'}'"]
        for measure, title in zip(MEASURES, TITLES):
            has_key = (workload, measure) == (panels[0][0], "median_us")
            script += ["set key top left reverse Left samplen 2" if has_key else "unset key",
                       f"set title '{traffic}: {title}, µs'",
                       "unset logscale y; set yrange [0:*]" if measure == "cpu_us" else
                       "set yrange [*:*]; set logscale y",
                       "plot " + ", ".join(f"'-' with linespoints {style} title '{gateway}'"
                                           for gateway, style in zip(GATEWAYS, STYLES))]
            for gateway in GATEWAYS:
                script += [f"{load} {results[workload][f'{point.name}: {measure}'][gateway]}"
                           for load, point in zip(loads, points)] + ["e"]
    file.write_bytes(subprocess.check_output([find_program("gnuplot")], input="\n".join(script).encode()))
