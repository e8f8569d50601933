"""The kinds of panel that the dashboards share, on Grafana's Foundation SDK."""

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.builders import statetimeline as timeline
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model

SOURCE = model.DataSourceRef(type_val="prometheus", uid="${source}")


def queries(legends: dict[str, str], *, instant: bool = False) -> list[prometheus.Dataquery]:
    """One for each expression, named A, B and so on."""
    built = []
    for index, (expression, legend) in enumerate(legends.items()):
        query = prometheus.Dataquery().expr(expression).legend_format(legend)
        built.append((query.instant() if instant else query.range()).ref_id(chr(ord("A") + index)))
    return built


def thresholds(base: str, **from_values: float) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(value=value, color=color) for color, value in from_values.items()]
    return (
        dashboard.ThresholdsConfig()
        .mode(model.ThresholdsMode.ABSOLUTE)
        .steps([model.Threshold(color=base), *steps])
    )


def number(title: str, expression: str, unit: str = "none", width: int = 4) -> stat.Panel:
    return (
        stat.Panel()
        .title(title)
        .datasource(SOURCE)
        .targets(queries({expression: title}, instant=True))
        .unit(unit)
        .graph_mode(options.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .thresholds(thresholds("text"))
        .span(width)
        .height(4)
    )


def label(title: str, expression: str, name: str, width: int = 4) -> stat.Panel:
    """Shows the value of the label `name`."""
    return (
        number(title, expression, width=width)
        .targets(queries({expression: "{{" + name + "}}"}, instant=True))
        .text_mode(options.BigValueTextMode.NAME)
    )


def graph(
    title: str, legends: dict[str, str], unit: str = "none", width: int = 12
) -> timeseries.Panel:
    return (
        timeseries.Panel()
        .title(title)
        .datasource(SOURCE)
        .targets(queries(legends))
        .unit(unit)
        .show_points(options.VisibilityMode.NEVER)
        .legend(common.VizLegendOptions().show_legend(True))
        .span(width)
        .height(8)
    )


def logarithmic(panel: timeseries.Panel) -> timeseries.Panel:
    scale = common.ScaleDistributionConfig().type(options.ScaleDistribution.LOG).log(10)
    return panel.scale_distribution(scale)


def history(title: str, legends: dict[str, str]) -> timeline.Panel:
    """A row for each series, filled while the series exists."""
    return (
        timeline.Panel()
        .title(title)
        .datasource(SOURCE)
        .targets(queries(legends))
        .show_value(options.VisibilityMode.NEVER)
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("blue"))
        .legend(common.VizLegendOptions().show_legend(False))
        .span(12)
        .height(8)
    )


def variable(name: str, query: str, *, many: bool = False) -> dashboard.QueryVariable:
    built = (
        dashboard.QueryVariable(name)
        .datasource(SOURCE)
        .query(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )
    if many:
        everything = model.VariableOption(text="All", value="$__all")
        built.multi(True).include_all(True).all_value(".*").current(everything)
    return built


def board(uid: str, title: str) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("optatlas").type(model.DashboardLinkType.DASHBOARDS)
    return (
        dashboard.Dashboard(f"optatlas: {title}")
        .uid(f"optatlas-{uid}")
        .tags(["optatlas"])
        .time("now-3h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["optatlas"]).keep_time(True))
        .with_variable(dashboard.DatasourceVariable("source").type("prometheus"))
    )
