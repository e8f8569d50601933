// The two charts of a run's page, on Chart.js.

const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const faint = (name, alpha) => Chart.helpers.color(color(name)).alpha(alpha).rgbString();

// Chart.js cannot lay out an axis that spans all doubles.
const LARGEST = 1e100;
const drawable = (value) => Math.max(-LARGEST, Math.min(LARGEST, Number(value)));

function axis(title, format, more) {
  const callback = (value, i, ticks) => {
    if (value === more.max || value === more.min && value !== 0) return null;  // Not round.
    if (more.type !== 'logarithmic') return format(value);
    // A log axis has nine ticks a decade. Keep those that there is room to name.
    const decades = Math.log10(ticks.at(-1).value / ticks[0].value);
    const kept = decades > 2.5 ? '1' : decades > 0.9 ? '125' : '123456789';
    return kept.includes(value.toExponential(6)[0]) ? format(value) : null;
  };
  return {
    title: {display: true, text: title},
    grid: {color: color('line'), drawBorder: false, drawTicks: false},
    border: {display: false},
    ticks: {callback, maxRotation: 0, maxTicksLimit: 9, padding: 8, autoSkipPadding: 24,
      includeBounds: false},
    ...more,
  };
}

// Replaces whatever `canvas` shows. `paint` holds Chart.js hooks for drawing on top of it.
function drawChart(canvas, type, datasets, options, paint) {
  Chart.getChart(canvas)?.destroy();
  Chart.defaults.color = color('muted');
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  return new Chart(canvas, {
    type,
    data: {datasets},
    options: {animation: false, maintainAspectRatio: false, ...options},
    plugins: [{id: 'paint', ...paint}],
  });
}

function stroke(context, style, [x0, y0], [x1, y1], dash = [], width = 1) {
  context.save();
  Object.assign(context, {strokeStyle: style, lineWidth: width});
  context.setLineDash(dash);
  context.stroke(new Path2D(`M${x0} ${y0}L${x1} ${y1}`));
  context.restore();
}

function write(context, style, text, [x, y], align = 'left') {
  context.save();
  const font = `11px ${Chart.defaults.font.family}`;
  Object.assign(context, {font, fillStyle: style, textAlign: align, textBaseline: 'middle'});
  Object.assign(context, {strokeStyle: color('card'), lineWidth: 3, lineJoin: 'round'});
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
  context.restore();
}

// A template as it was fitted: a power law, a geometric decay or a level above its floor.
function fittedCurve(fit) {
  const POINTS = 80;
  const [first, last] = [Number(fit.window.first_step), Number(fit.window.last_step)];
  const shape = (step) => (fit.contraction ? fit.contraction.value ** (step - last)
    : fit.exponent ? (step / last) ** -fit.exponent.value : 0);
  return Array.from({length: POINTS + 1}, (_, i) => {
    const x = first + (last - first) * (i / POINTS) ** 2;
    return [x, fit.floor.value + (fit.gap ?? 0) * shape(x)];
  });
}

function lossDatasets(report, curve, {logLoss, logStep, hidden}) {
  const line = (label, pairs, style) => ({
    label,
    data: pairs.map(([x, y]) => ({x: Number(x), y: drawable(y)}))
      .filter(({x, y}) => (logLoss ? y > 1 / LARGEST : !Number.isNaN(y)) && (!logStep || x > 0)),
    pointRadius: pairs.length === 1 ? 3 : 0, pointHoverRadius: 0, borderWidth: 0,
    backgroundColor: style.borderColor, ...style,
  });
  const band = (name) => ({fill: '-1', backgroundColor: faint(name, 0.18)});
  const column = (values) => curve.steps.map((step, i) => [step, values[i]]);
  const datasets = [
    line('', column(curve.min), {}),
    line('lowest to highest', column(curve.max),
      {...band('accent'), borderColor: faint('accent', 0.35), borderWidth: 1}),
    line('loss', column(curve.mean), {borderColor: color('accent'), borderWidth: 1.25}),
  ];

  const ahead = report.forecast?.points ?? [];
  if (ahead.length > 1) {
    const now = [report.trace.last_step, report.progress?.loss];
    const part = (name) => [now, ...ahead.map((point) => [point.step, point[name]])];
    datasets.push(
      line('', part('low'), {}),
      line('90% interval', part('high'), band('forecast')),
      line('forecast', part('loss'), {borderColor: color('forecast'), borderWidth: 2}));
  }
  // Templates that the evidence is against start hidden; a click in the legend shows them.
  for (const fit of report.ceiling?.templates ?? []) {
    if (!fit.floor || !fit.window) continue;
    const binds = fit.label === report.ceiling.label;
    datasets.push(line(`${words(fit.label)} fit`, fittedCurve(fit), {
      borderColor: color(binds ? 'text' : 'muted'), borderWidth: binds ? 1.5 : 1, borderDash: [6, 4],
      order: -1, hidden: !binds && !(fit.evidence >= 0.1),
    }));
  }
  return datasets.map((dataset) => ({...dataset, hidden: hidden[dataset.label] ?? dataset.hidden}));
}

function paintWindow({ctx, chartArea: area, scales: {x}}, report) {
  const named = report.ceiling?.label !== 'CEILING_UNDETERMINED';
  const stretch = (named ? report.ceiling?.window : report.progress?.window);
  if (!stretch) return;
  const left = Math.max(area.left, x.getPixelForValue(Number(stretch.first_step)));
  const right = Math.min(area.right, x.getPixelForValue(Number(stretch.last_step)));
  if (!(right > left)) return;
  ctx.fillStyle = faint('muted', 0.08);
  ctx.fillRect(left, area.top, right - left, area.bottom - area.top);
  if (right - left > 70) write(ctx, color('muted'), 'window', [left + 6, area.top + 10]);
}

function paintEvents({ctx, chartArea: area, scales: {x}}, report) {
  const rule = (step, style, dash) => {
    const at = x.getPixelForValue(Number(step));
    if (!(at >= area.left && at <= area.right)) return null;
    stroke(ctx, style, [at, area.top], [at, area.bottom], dash);
    return at;
  };
  for (const change of report.changes) rule(change.step, faint('muted', 0.7), [2, 4]);
  const ROWS = 4;
  const ends = Array(ROWS).fill(-Infinity);
  for (const event of report.events) {
    const style = color(tone(event.severity) || 'warning');
    const at = rule(event.onset_step, style, [5, 3]);
    const text = words(event.kind);
    const width = ctx.measureText(text).width + 10;
    const start = at + width > area.right ? at - width : at;
    const row = ends.findIndex((end) => end <= start);
    if (at === null || row < 0) continue;
    ends[row] = start + width;
    write(ctx, style, text, [start + 5, area.top + 26 + 14 * row]);
  }
}

// The first steps' fall would flatten all the rest, so the axis may leave them out. Nothing later
// is ever cut off.
function topOfAxis(datasets, {first_step: first, last_step: last}) {
  const START = 0.03;
  const points = datasets.filter(({hidden}) => !hidden).flatMap(({data}) => data);
  const later = points.filter(({x}) => x >= Number(first) + START * (last - first)).map(({y}) => y);
  const top = Math.max(...later) + (Math.max(...later) - Math.min(...later)) / 4;
  return top > Math.min(...later) && points.some(({y}) => y > top) ? top : undefined;
}

// `view` has logLoss, logStep, `hidden` by label as the legend was clicked and, when zoomed in,
// `range` and perhaps a finer `curve` for it.
function drawLoss(canvas, report, view) {
  const curve = view.curve ?? report.trace.curve;
  const datasets = lossDatasets(report, curve, view);
  const steps = datasets.flatMap(({data}) => data.map(({x}) => x));
  const [min, max] = view.range ?? (steps.length ? [Math.min(...steps), Math.max(...steps)] : []);
  const plain = !view.range && !view.logLoss && !view.logStep;
  const scale = (log) => (log ? 'logarithmic' : 'linear');
  const stepText = (step) => (Number.isInteger(step) ? step.toLocaleString('en-US') : null);
  return drawChart(canvas, 'line', datasets, {
    interaction: {mode: 'nearest', axis: 'x', intersect: false},
    scales: {
      x: axis('step', stepText, {type: scale(view.logStep), min, max}),
      y: axis('loss', (loss) => number(loss, 6),
        {type: scale(view.logLoss), max: plain ? topOfAxis(datasets, report.trace) : undefined}),
    },
    plugins: {
      legend: {
        position: 'bottom',
        labels: {
          boxWidth: 14,
          boxHeight: 2,
          generateLabels: (chart) => Chart.defaults.plugins.legend.labels.generateLabels(chart)
            .filter(({text}) => text)
            .sort((a, b) => a.datasetIndex - b.datasetIndex)
            .map((item) => ({...item, hidden: false, lineWidth: 0, lineDash: [],
              ...(item.hidden && {fontColor: faint('muted', 0.5), fillStyle: faint('muted', 0.25)})})),
        },
        onClick(_, {text, datasetIndex}, {chart}) {
          view.hidden[text] = chart.isDatasetVisible(datasetIndex);
          chart.setDatasetVisibility(datasetIndex, !view.hidden[text]);
          chart.update();
        },
      },
      tooltip: {
        displayColors: false,
        callbacks: {
          title: ([item]) => `step ${stepText(Math.round(item.parsed.x))}`,
          label: ({dataset, parsed}) =>
            `${dataset.fill ? 'high' : dataset.label || 'low'}: ${number(parsed.y, 6)}`,
        },
      },
    },
  }, {
    beforeDatasetsDraw(chart) {
      paintWindow(chart, report);
      paintEvents(chart, report);
    },
  });
}

// Every move on one ray from the origin has the same gain for its cost.
function paintRays({ctx, chartArea: area, scales: {x, y}}) {
  const at = (cost, gain) => [x.getPixelForValue(cost), y.getPixelForValue(gain)];
  stroke(ctx, color('muted'), at(0, 0), at(x.max, 0));
  for (const share of [0.9, 1.8, 4.5]) {
    const roi = Number((share * y.max / x.max).toPrecision(1));
    const cost = Math.min(x.max, y.max / roi);
    const [right, top] = at(cost, roi * cost);
    stroke(ctx, faint('muted', 0.45), at(0, 0), [right, top], [3, 4]);
    write(ctx, color('muted'), `ROI ${number(roi)}`, [right, Math.max(top, area.top) - 7], 'right');
  }
}

function paintMoves({ctx, chartArea: area, scales: {x, y}}, points) {
  const [LINE, NAME] = [13, 90];  // The height and usual width of a name.
  const height = (gain) => Math.max(area.top, Math.min(area.bottom, y.getPixelForValue(gain)));
  const names = [];
  for (const {x: cost, y: gain, move, style} of [...points].sort((a, b) => b.y - a.y)) {
    const at = x.getPixelForValue(cost);
    stroke(ctx, faint(style, 0.4), [at, height(move.gain.low)], [at, height(move.gain.high)], [], 2);
    // A name goes to the right of the points that are near, and below the names that are there.
    const near = points.filter((other) => Math.abs(height(other.y) - height(gain)) < 3 * LINE)
      .map((other) => x.getPixelForValue(other.x)).filter((other) => other < at + NAME);
    const left = Math.max(...near) + 18;
    let row = height(gain);
    for (const name of names) {
      if (Math.abs(name.left - left) < NAME && row < name.row + LINE) row = name.row + LINE;
    }
    if (row > area.bottom) continue;  // The table names it.
    stroke(ctx, faint(style, 0.3), [at, height(gain)], [left - 3, row]);
    names.push({left, row, style, text: move.move});
  }
  for (const {left, row, style, text} of names) write(ctx, color(style), text, [left, row]);
}

// `moves` all have a gain and a cost. One that loses far more than any gains is drawn at the edge.
function drawMoves(canvas, report, moves) {
  const gains = moves.map((move) => drawable(move.gain.value));
  const best = Math.max(...gains, 0);
  const top = 1.5 * (best || -Math.min(...gains) / 4) || 1;
  const bottom = Math.max(1.2 * Math.min(...gains), -top * (best ? 0.5 : 4));
  const points = moves.map((move, i) => ({
    x: drawable(move.cost), y: Math.max(gains[i], bottom), move,
    style: move.move === report.recommendation?.move ? 'good' : move.eligible ? 'accent' : 'muted',
  }));
  const offChart = ({y}, i) => y !== gains[i];
  return drawChart(canvas, 'scatter', [{
    data: points,
    clip: false,
    pointRadius: 5,
    pointHoverRadius: 6,
    pointStyle: points.map((point, i) => (offChart(point, i) ? 'triangle' : 'circle')),
    rotation: 180,
    borderColor: color('card'),
    backgroundColor: points.map(({style}) => color(style)),
  }], {
    layout: {padding: {top: 16}},
    scales: {
      x: axis(`cost in ${words(report.guidance?.cost_unit)}`, (cost) => number(cost, 3),
        {min: 0, max: 1.6 * Math.max(...points.map(({x}) => x)) || 1}),
      y: axis(`gain in ${words(report.guidance?.score)}`, (gain) => number(gain, 3),
        {min: Math.min(bottom, -top / 4), max: top}),
    },
    plugins: {
      legend: {display: false},
      tooltip: {
        displayColors: false,
        callbacks: {
          label: ({raw: {move}}) =>
            `${move.move}: gain ${number(move.gain.value, 2)} (${interval(move.gain, 2)})`,
        },
      },
    },
  }, {beforeDatasetsDraw: paintRays, afterDatasetsDraw: (chart) => paintMoves(chart, points)});
}

// The chart under its title and summary, as a PNG that stands alone in a chat.
function picture(chart, title, summary) {
  const [MARGIN, LINE, ratio] = [20, 20, chart.currentDevicePixelRatio];
  const canvas = h('canvas');
  const context = canvas.getContext('2d');
  const font = (style) => { context.font = `${style} ${Chart.defaults.font.family}`; };
  font('14px');
  const lines = [''];
  for (const word of summary.split(' ')) {
    if (context.measureText(lines.at(-1) + word).width > chart.width) lines.push('');
    lines[lines.length - 1] += `${word} `;
  }
  const top = MARGIN + LINE * (lines.length + 2);
  canvas.width = (chart.width + 2 * MARGIN) * ratio;
  canvas.height = (top + chart.height + MARGIN) * ratio;
  context.scale(ratio, ratio);
  context.fillStyle = color('card');
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.fillStyle = color('text');
  font('600 18px');
  context.fillText(title, MARGIN, MARGIN + 14);
  font('14px');
  lines.forEach((line, i) => context.fillText(line, MARGIN, MARGIN + LINE * (i + 2)));
  context.drawImage(chart.canvas, MARGIN, top, chart.width, chart.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}
