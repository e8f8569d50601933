// Words, numbers and elements. Text reaches the document only through `h`, as text nodes.

const ABSENT = '–';

// h('td.number', {title: 'x'}, child...). The properties are optional, and so is each child.
function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

// 'PHASE_WARMING_UP' gives 'warming up'.
const words = (name = '') => name.split('_').slice(1).join(' ').toLowerCase();
const sentence = (text) => text && text[0].toUpperCase() + text.slice(1);

// Protobuf's JSON has 64-bit integers and non-finite doubles as strings.
const count = (value) => (value === undefined ? ABSENT : BigInt(value).toLocaleString('en-US'));

function number(value, digits = 4) {
  if (value === undefined) return ABSENT;
  const x = Number(value);
  if (!Number.isFinite(x)) return String(x);
  const plain = x === 0 || (Math.abs(x) >= 1e-3 && Math.abs(x) < 1e6);
  const text = x.toPrecision(digits);
  return plain ? String(Number(text)) : x.toExponential(digits - 1).replace(/\.?0*e\+?/, 'e');
}

const interval = ({low, high}, digits) => `${number(low, digits)} to ${number(high, digits)}`;

function ago(time, now) {
  if (!time) return ABSENT;
  const seconds = Math.max(0, (new Date(now) - new Date(time)) / 1000);
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min']].find(([s]) => seconds >= s) ?? [1, 's'];
  return `${Math.floor(seconds / size)} ${unit} ago`;
}

const TONES = {
  RUN_RUNNING: 'good', RUN_STALLED: 'warning', RUN_FAILED: 'critical',
  PHASE_UNSTABLE: 'warning', PHASE_DIVERGED: 'critical',
  SEVERITY_WARNING: 'warning', SEVERITY_CRITICAL: 'critical',
  TROUBLE_WARNING: 'warning', TROUBLE_CRITICAL: 'critical',
};
const tone = (name) => TONES[name] ?? '';
const chip = (name) => h(`span.chip.${tone(name)}`, words(name));

// A heading may carry classes, as 'loss.number', which the cells below it get too.
function table(headings, rows) {
  const columns = headings.map((heading) => heading.split('.'));
  const cell = (tag, i, content) => h([tag, ...columns[i].slice(1)].join('.'), content);
  return h('div.scroll', h('table',
    h('thead', h('tr', columns.map(([title], i) => cell('th', i, title)))),
    h('tbody', rows.map((row) => h('tr', row.map((content, i) => cell('td', i, content)))))));
}

const card = (title, ...children) => h('section.card', h('h2', title), ...children);
const link = (path, query, text) => h('a', {href: `${path}?${new URLSearchParams(query)}`}, text);
