// Draws the page's own data, or asks the server for it and keeps it fresh.

const REFRESH_MILLISECONDS = 10000;
const TOKEN = 'optatlas-token';

// Gives {page}, or {status, problem}.
async function ask(url) {
  try {
    const headers = {Accept: 'application/json'};
    const token = localStorage.getItem(TOKEN);
    if (token) headers.Authorization = `Bearer ${token}`;
    const response = await fetch(url, {headers});
    if (response.ok) return {page: await response.json()};
    return {status: response.status, problem: (await response.text()).trim()};
  } catch {
    return {problem: 'the server does not answer'};
  }
}

function notice(main, title, ...children) {
  main.replaceChildren(
    h('header', h('a.brand', {href: './'}, 'optatlas')), h('div.notice', card(title, ...children)));
}

function askForToken(main) {
  const input = h('input', {type: 'password', required: true, autocomplete: 'off',
    placeholder: 'The link or the token', ariaLabel: 'Token'});
  const onsubmit = (event) => {
    event.preventDefault();
    localStorage.setItem(TOKEN, input.value.trim().replace(/.*#token=/, ''));
    location.reload();
  };
  notice(main, localStorage.getItem(TOKEN) ? 'The token was refused' : 'These pages need a token',
    h('p', 'Run ', h('code', 'optatlas-server link'), ' where the server is, and open or paste what it prints.'),
    h('form', {onsubmit}, input, h('button', 'Open')));
  localStorage.removeItem(TOKEN);
}

// Takes it out of the address, which is then safe to share. Returns whether there was one.
function keepLinkedToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (!token) return false;
  localStorage.setItem(TOKEN, token);
  history.replaceState(null, '', location.pathname + location.search);
  return true;
}

async function start() {
  const main = document.querySelector('main');
  let page = JSON.parse(document.getElementById('data').textContent);
  let fill;
  const show = () => {
    fill ??= page.list ? runList(main) : runPage(main, 'now' in page);
    fill(page);
  };
  matchMedia('(prefers-color-scheme: dark)').onchange = () => fill && show();
  if (page.run && !page.now) return show();

  keepLinkedToken();
  onhashchange = () => keepLinkedToken() && location.reload();
  const stale = h('div.stale', {role: 'status', hidden: true});
  document.body.append(stale);
  if (page.now) show();
  for (let due = !page.now; ; due = !document.hidden && getSelection().isCollapsed) {
    const answer = due ? await ask(location.href) : {page: null};
    if (answer.status === 401) return askForToken(main);
    if (answer.page) {
      page = answer.page;
      stale.hidden = true;
      show();
    } else if (answer.problem && fill) {
      Object.assign(stale, {hidden: false, textContent: `Not up to date: ${answer.problem}.`});
    } else if (answer.problem) {
      notice(main, 'Nothing to show', h('p', `${sentence(answer.problem)}.`));
    }
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MILLISECONDS));
  }
}

start();
