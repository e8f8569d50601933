"""Writes the three dashboards: python generate.py [FOLDER]."""

import json
import sys
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, table
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat
from panels import (
    SOURCE,
    board,
    graph,
    history,
    label,
    logarithmic,
    number,
    queries,
    thresholds,
    variable,
)

GROUP = 'group=~"$group"'
RUN = "instance=${shard:doublequote}, run=${run:doublequote}"
SHARDS = 'job="optatlas", instance=~"$shard"'

# The SDK has no words for these options of an annotation from Prometheus.
EVENT_TEXT = {"titleFormat": "{{kind}}", "textFormat": "{{run}}", "tagKeys": "kind", "step": "15s"}


def events(selector: str) -> dashboard.AnnotationQuery:
    """Unlike increase(), this also marks an event from before a run's first scrape."""
    now = f"optatlas_run_events_total{{{selector}}}"
    return (
        dashboard.AnnotationQuery()
        .name("Events")
        .datasource(SOURCE)
        .icon_color("red")
        .expr(f"{now} > (last_over_time({now}[1h] offset $__interval) or 0 * {now})")
    )


def link(title: str, url: str) -> dict[str, Any]:
    return {"title": title, "url": url}


def run_table() -> table.Panel:
    # Each query gives a value and perhaps a label, and "merge" joins them on the labels they share.
    columns = [
        ("trouble", "page", "trouble"),
        ("status", "status", None),
        ("step", None, "step"),
        ("loss", None, "loss"),
        ("forecast_loss", None, "forecast"),
        ("phase", "phase", None),
        ("ceiling_evidence_ratio", "ceiling", "evidence"),
        ("move_roi", "move", "ROI"),
        ("open_events", None, "open events"),
        ("last_seen_timestamp_seconds", None, "seen"),
    ]
    expressions, order, titles = [], ["run", "group"], {}
    hidden = ["Time"]
    for index, (metric, text, title) in enumerate(columns):
        series = f"optatlas_run_{metric}{{{GROUP}}}"
        if metric == "trouble":
            series += f" * ignoring (page) group_right () optatlas_run_info{{{GROUP}}}"
        elif metric == "forecast_loss":
            series = series.replace("}", ', estimate="expected"}')
        elif metric.endswith("_seconds"):
            series += " * 1000"
        expressions.append(f"max by (instance, group, run{f', {text}' if text else ''}) ({series})")
        value = f"Value #{chr(ord('A') + index)}"
        order += [text, value] if text else [value]
        if title:
            titles[value] = title
        else:
            hidden.append(value)

    targets = queries(dict.fromkeys(expressions, ""), instant=True)
    organize = {
        "excludeByName": dict.fromkeys(hidden, True),
        "indexByName": {name: place for place, name in enumerate([*order, "instance"])},
        "renameByName": titles,
    }
    levels = [("none", "transparent"), ("warning", "orange"), ("critical", "red")]
    trouble = {str(i): {"text": text, "color": color} for i, (text, color) in enumerate(levels)}
    run_board = (
        "/d/optatlas-run?var-run=${__value.raw:percentencode}"
        "&var-shard=${__data.fields.instance:percentencode}&${source:queryparam}&${__url_time_range}"
    )
    styles: dict[str, dict[str, Any]] = {
        "run": {"links": [link("Its dashboard", run_board)], "custom.width": 240},
        "page": {
            "links": [link("Its page, step by step", "${__value.raw}")],
            "mappings": [
                {"type": "regex", "options": {"pattern": ".*", "result": {"text": "open"}}}
            ],
        },
        "trouble": {
            "mappings": [{"type": "value", "options": trouble}],
            "custom.cellOptions": {"type": "color-background"},
        },
        "step": {"unit": "locale"},
        "evidence": {"unit": "percentunit"},
        "seen": {"unit": "dateTimeFromNow"},
    }
    panel = (
        table.Panel()
        .title("Runs, those in trouble first")
        .datasource(SOURCE)
        .targets([target.format(PromQueryFormat.TABLE) for target in targets])
        .with_transformation(model.DataTransformerConfig(id_val="merge", options={}))
        .with_transformation(model.DataTransformerConfig(id_val="organize", options=organize))
        .sort_by([common.TableSortByFieldState().display_name("trouble").desc(True)])
        .filterable(True)
        .min_width(90)
        .span(24)
        .height(12)
    )
    for name, style in styles.items():
        values = [model.DynamicConfigValue(id_val=key, value=value) for key, value in style.items()]
        panel.override_by_name(name, values)
    return panel


def fleet() -> dashboard.Dashboard:
    def tally(title: str, condition: str, color: str) -> Any:
        panel = number(title, f"count({condition}) or vector(0)")
        return panel.thresholds(thresholds("text", **{color: 1}))

    def with_status(status: str) -> str:
        return f'optatlas_run_status{{{GROUP}, status="{status}"}}'

    return (
        board("fleet", "fleet")
        .with_variable(variable("group", "label_values(optatlas_run_info, group)", many=True))
        .annotation(events(GROUP))
        .with_panel(tally("Critical", f"optatlas_run_trouble{{{GROUP}}} == 2", "red"))
        .with_panel(tally("Warning", f"optatlas_run_trouble{{{GROUP}}} == 1", "orange"))
        .with_panel(tally("Stalled", with_status("stalled"), "orange"))
        .with_panel(tally("Running", with_status("running"), "green"))
        .with_panel(
            tally(
                "Running, with a move to make",
                f'optatlas_run_move_roi{{{GROUP}, move!~"no_action|cooldown_later"}}'
                f" and on (instance, run) {with_status('running')}",
                "blue",
            )
        )
        .with_panel(
            number("Not shown", "sum(optatlas_unexported_runs)").description(
                "Runs beyond --max-exported-runs. Those in trouble are the last to be left out."
            )
        )
        .with_panel(run_table())
        .with_panel(logarithmic(graph("Loss", {f"optatlas_run_loss{{{GROUP}}}": "{{run}}"})))
        .with_panel(
            graph(
                "Runs by phase", {f"count by (phase) (optatlas_run_phase{{{GROUP}}})": "{{phase}}"}
            )
        )
    )


def run() -> dashboard.Dashboard:
    def of(metric: str) -> str:
        return f"optatlas_run_{metric}{{{RUN}}}"

    page = (
        dashboard.DashboardLink("The run's page, step by step")
        .type(model.DashboardLinkType.LINK)
        .url("${page:raw}")
        .target_blank(True)
    )
    shards = "label_values(optatlas_run_info{run=${run:doublequote}}, instance)"
    return (
        board("run", "one run")
        .with_variable(variable("run", "label_values(optatlas_run_info, run)"))
        .with_variable(variable("shard", shards))
        .with_variable(
            variable("page", f"label_values({of('info')}, page)").hide(
                model.VariableHide.HIDE_VARIABLE
            )
        )
        .link(page)
        .annotation(events(RUN))
        .with_panel(label("Status", of("status"), "status", 3))
        .with_panel(number("Step", of("step"), "locale", 3))
        .with_panel(label("Phase", of("phase"), "phase"))
        .with_panel(label("Ceiling", of("ceiling_evidence_ratio"), "ceiling"))
        .with_panel(label("Best move", of("move_roi"), "move"))
        .with_panel(
            number("Open events", of("open_events"), width=3).thresholds(thresholds("text", red=1))
        )
        .with_panel(number("Silent for", f"time() - {of('last_seen_timestamp_seconds')}", "s", 3))
        .with_panel(
            graph("Loss", {of("loss"): "loss"}).description(
                "The last loss at each scrape. The run's page has the steps in between."
            )
        )
        .with_panel(graph("Forecast of the final loss, 90%", {of("forecast_loss"): "{{estimate}}"}))
        .with_panel(graph("Learning rate", {of("learning_rate"): "lr"}, "sci", 6))
        .with_panel(
            graph("Steps a second", {f"deriv({of('step')}[$__rate_interval])": "steps"}, width=6)
        )
        .with_panel(
            graph("Evidence", {of("ceiling_evidence_ratio"): "{{ceiling}}"}, "percentunit", 6)
        )
        .with_panel(graph("ROI of the best move", {of("move_roi"): "{{move}}"}, width=6))
        .with_panel(
            history("Status and phase", {of("status"): "{{status}}", of("phase"): "{{phase}}"})
        )
        .with_panel(
            graph(
                "Events and lost points",
                {
                    f"{of('events_total')} > 0": "{{kind}}",
                    of("dropped_points_total"): "dropped points",
                    of("rejected_records_total"): "rejected records",
                },
            )
        )
    )


def service() -> dashboard.Dashboard:
    def of(metric: str) -> str:
        return f"optatlas_{metric}{{{SHARDS}}}"

    def rate(metric: str) -> str:
        return f"rate({of(metric)}[$__rate_interval])"

    def latency(title: str, metric: str) -> Any:
        buckets = f"sum by (instance, le) ({rate(f'{metric}_duration_seconds_bucket')})"
        quantiles = {
            f"histogram_quantile({share}, {buckets})": "{{instance}} " + name
            for share, name in [(0.5, "median"), (0.99, "99th percentile")]
        }
        return graph(title, quantiles, "s", 8)

    def by_shard(title: str, expression: str, unit: str = "none") -> Any:
        return graph(title, {expression: "{{instance}}"}, unit, 8)

    alarming = thresholds("green", red=1)
    connections = {of("streams"): "{{instance}} streams", of("watchers"): "{{instance}} watchers"}
    rejections = f"sum by (reason) ({rate('rejections_total')})"
    return (
        board("service", "service")
        .with_variable(variable("shard", 'label_values(up{job="optatlas"}, instance)', many=True))
        .with_panel(number("Servers down", f"sum(1 - up{{{SHARDS}}})").thresholds(alarming))
        .with_panel(number("Cannot write", f"sum(1 - {of('healthy')})").thresholds(alarming))
        .with_panel(number("Records a second", f"sum({rate('records_total')})", "short"))
        .with_panel(number("Runs in memory", f"sum({of('resident_runs')})"))
        .with_panel(
            number(
                "Since the last start", f"time() - max(process_start_time_seconds{{{SHARDS}}})", "s"
            )
        )
        .with_panel(label("Build", f"count by (build) ({of('build_info')})", "build"))
        .with_panel(latency("From arrival to commit", "ingest"))
        .with_panel(latency("Commit", "commit"))
        .with_panel(latency("Diagnosis", "diagnosis"))
        .with_panel(by_shard("Records a second", rate("records_total"), "short"))
        .with_panel(by_shard("Ingest queue", of("ingest_queue_bytes"), "bytes"))
        .with_panel(by_shard("Runs waiting for diagnosis", of("diagnosis_queue_runs")))
        .with_panel(graph("Connections", connections, width=8))
        .with_panel(graph("Rejections a second", {rejections: "{{reason}}"}, width=8))
        .with_panel(by_shard("Database size", of("database_size_bytes"), "bytes"))
        .with_panel(graph("Runs", {f"sum by (status) ({of('runs')})": "{{status}}"}))
        .with_panel(graph("Audit records a second", {rate("audit_records_total"): "{{instance}}"}))
    )


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "dashboards"
    for define in (fleet, run, service):
        built = json.loads(JSONEncoder().encode(define().build()))
        for annotation in built.get("annotations", {}).get("list", []):
            annotation.update(EVENT_TEXT)
        for setting in built["templating"]["list"]:  # The SDK gives every kind these.
            for key in ("auto", "auto_count", "auto_min"):
                del setting[key]
        for index, panel in enumerate(built["panels"], 1):
            panel["id"] = index
        text = json.dumps(built, indent=2, sort_keys=True)
        (folder / f"{define.__name__}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
