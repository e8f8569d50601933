// The page of one run.

function tiles({trace, progress = {}, ceiling = {}, forecast, recommendation = {}, moves}) {
  const tile = (title, value, note, style = '') =>
    h('div.tile', h('span.muted', title), h(`strong.${style}`, value), h('span.muted', note));
  const end = forecast?.points.at(-1);
  const endTitle = !end ? 'Forecast'
    : end.step === trace.last_step ? 'Smoothed loss' : `Forecast for step ${count(end.step)}`;
  const evidence = ceiling.templates?.find(({label}) => label === ceiling.label)?.evidence;
  const roi = moves.find(({move}) => move === recommendation.move)?.roi?.value;
  return [
    tile('Loss', number(trace.last_loss), `at step ${count(trace.last_step)}`),
    tile('Phase', words(progress.phase), 'last_lr' in trace && `lr ${number(trace.last_lr, 3)}`,
      tone(progress.phase)),
    tile('Ceiling', words(ceiling.label), evidence > 0 && `evidence ${evidence.toFixed(2)}`),
    tile(endTitle, number(end?.loss), end && interval(end, 4)),
    tile('Advice', recommendation.move, roi > 0 && `ROI ${number(roi, 2)}`),
  ];
}

function evidenceCard({ceiling = {}}) {
  const rows = (ceiling.templates ?? []).map((fit) => {
    const bar = h(`div.${fit.label === ceiling.label ? 'binding' : ''}`);
    bar.style.width = `${100 * (fit.evidence ?? 0)}%`;
    return [words(fit.label), h('div.bar', bar), (fit.evidence ?? 0).toFixed(2),
      fit.distance?.toFixed(3) ?? ABSENT, h('span.muted', fit.flags.map(words).join(', ') || 'fits')];
  });
  return card('Evidence by ceiling', h('p', sentence(ceiling.reason)), h('p', ceiling.target?.text),
    rows.length > 0 &&
      table(['ceiling', 'evidence.grow', '.number', 'distance.number.wide', 'fit.prose'], rows));
}

function movesCard(report, canvas, priced) {
  // A long reason is shared by several moves, as a rule, so it goes below as a note.
  const LONGEST = 24;
  const notes = [...new Set(priced.map(({reason}) => reason).filter(({length}) => length > LONGEST))];
  const verdict = ({reason}) => (notes.includes(reason) ? `note ${notes.indexOf(reason) + 1}` : reason);
  const rows = priced.map((move) => [
    h('code', {title: move.action}, move.move),
    number(move.gain.value, 2),
    interval(move.gain, 2),
    number(move.roi?.value, 2),
    h(`span.${move.eligible ? 'good' : 'muted'}`, move.eligible ? 'eligible' : verdict(move)),
  ]);
  const {text, reason} = report.recommendation ?? {};
  return card(report.guidance?.for_next_run ? 'Moves for the next run' : 'Moves',
    h('p', h('strong', sentence(text), '. '), sentence(reason)),
    rows.length > 0 && h('div.columns.apart', h('div.chart.small', canvas),
      h('div', table(['move', 'gain.number', '90% interval.number.wide', 'ROI.number', '.prose'], rows),
        notes.map((note, i) => h('p.muted.note', `Note ${i + 1}: ${note}.`)))));
}

function eventsCard({events, changes}) {
  const rows = [
    ...events.map((event) => [event.onset_step, chip(event.severity), event.text]),
    ...changes.map((change) => [change.step, h('span.chip', words(change.kind)), change.text]),
  ].sort(([a], [b]) => b - a).map(([step, ...rest]) => [count(step), ...rest]);
  return card('Events and changes',
    rows.length ? table(['step.number', '', '.prose.grow'], rows) : h('p.muted', 'None.'));
}

function auditCard(audit) {
  const rows = audit.map(({id, time, step, kind, text}) =>
    [id, new Date(time).toLocaleString(), count(step), words(kind), text]).reverse();
  return rows.length > 0 && card('Audit trail',
    table(['record.number', 'time.wide', 'step.number', 'kind.wide', '.prose.grow'], rows),
    h('p.muted.note', h('code', 'optatlas audit replay RECORD'), ' recomputes one from the stored points.'));
}

// Calls `choose` with the steps that a drag across the chart covers.
function onDrag(canvas, choose) {
  const LEAST_PIXELS = 8;
  const shade = h('div.shade');
  canvas.onpointerdown = ({offsetX: from, pointerId}) => {
    canvas.setPointerCapture(pointerId);
    canvas.onpointermove = ({offsetX: to}) => {
      Object.assign(shade.style, {left: `${Math.min(from, to)}px`, width: `${Math.abs(to - from)}px`});
      canvas.after(shade);
    };
    canvas.onpointerup = canvas.onpointercancel = ({offsetX: to, type}) => {
      canvas.onpointermove = canvas.onpointerup = null;
      shade.remove();
      if (type !== 'pointerup' || Math.abs(to - from) < LEAST_PIXELS) return;
      const {x} = Chart.getChart(canvas).scales;
      choose([Math.floor(Math.max(x.min, x.getValueForPixel(Math.min(from, to)))),
        Math.ceil(Math.min(x.max, x.getValueForPixel(Math.max(from, to))))]);
    };
  };
}

// The loss chart and its controls, which keep their state when the page is refreshed.
function lossCard(live) {
  const canvas = h('canvas', {id: 'loss', role: 'img', ariaLabel: 'The loss by step'});
  const view = {logStep: false, hidden: {}};
  let run, report;
  const draw = () => {
    drawLoss(canvas, report, view);
    for (const name in toggles) toggles[name].ariaPressed = view[name];
    whole.hidden = !view.range;
  };
  const change = (changes) => { Object.assign(view, changes); draw(); };
  const toggle = (name, text) => h('button', {onclick: () => change({[name]: !view[name]})}, text);
  const toggles = {logLoss: toggle('logLoss', 'Log loss'), logStep: toggle('logStep', 'Log step')};
  const whole = h('button', {onclick: () => change({range: null, curve: null})}, 'Whole run');
  const copy = h('button', 'Copy picture');
  copy.onclick = async () => {
    const png = picture(Chart.getChart(canvas), run.name, report.summary);
    try {
      await navigator.clipboard.write([new ClipboardItem({'image/png': png})]);
      copy.textContent = 'Copied';
      setTimeout(() => { copy.textContent = 'Copy picture'; }, 2000);
    } catch {  // The browser may not allow it.
      h('a', {href: URL.createObjectURL(await png), download: `${run.name}.png`}).click();
    }
  };
  onDrag(canvas, async (range) => {
    if (!(range[0] < range[1])) return;
    change({range});
    if (!live) return;
    const [from, to] = range.map(BigInt);
    const {page} = await ask(`curve?${new URLSearchParams({name: run.id, from, to})}`);
    if (page && view.range === range) change({curve: page.curve});
  });

  const element = h('section.card',
    h('div.toolbar', h('h2', 'Loss'), h('span.muted.wide', 'Drag to zoom'), whole,
      Object.values(toggles), copy),
    h('div.chart', canvas));
  return {
    element,
    show(content) {
      ({run, report} = content);
      const WIDE_RANGE = 20;
      const {min, max} = report.trace.curve;
      const lowest = Math.min(...min);
      view.logLoss ??= lowest > 1 / LARGEST && Math.max(...max) > WIDE_RANGE * lowest;
      draw();
    },
  };
}

// Returns the function that fills it from a page.
function runPage(main, live) {
  const loss = lossCard(live);
  const movesCanvas = h('canvas', {id: 'moves', role: 'img', ariaLabel: 'Gain against cost, by move'});
  const text = h('pre');
  const details = h('details.card', h('summary', 'The whole report, with its theory'), text);
  // Only these two are rebuilt, so that the page keeps its place when it is refreshed.
  const [above, below] = [h('div'), h('div')];
  main.replaceChildren(above, loss.element, below, details);

  return function fill({run: content, now}) {
    const {run, report, problem, audit} = content;
    const group = run.settings?.group;
    document.title = `${run.name} · optatlas`;
    above.replaceChildren(
      h('header', live ? h('a.brand', {href: './'}, 'optatlas') : h('span.brand', 'optatlas'),
        h('h1', run.name),
        run.activity && chip(run.activity.status),
        group && h('span.muted', live ? link('./', {group}, group) : group),
        now && h('span.muted', `seen ${ago(run.activity?.last_seen, now)}`)),
      h('p.lead', report?.summary ?? `${sentence(problem)}.`),
      h('div.tiles', report ? tiles(report) : []));
    loss.element.hidden = details.hidden = !report;
    if (!report) return below.replaceChildren(h('div', auditCard(audit)));

    const priced = report.moves.filter(({move, gain}) => gain && move !== 'stop');
    below.replaceChildren(h('div',
      movesCard(report, movesCanvas, priced),
      h('div.columns', evidenceCard(report), eventsCard(report)),
      auditCard(audit)));
    text.textContent = content.text;
    loss.show(content);
    if (priced.length) drawMoves(movesCanvas, report, priced);
  };
}
