// The list of runs.

function runRow({run, trouble}, now) {
  const {activity = {}, standing = {}, settings = {}} = run;
  const events = Object.values(activity.events ?? {}).reduce((sum, n) => sum + Number(n), 0);
  const diagnosed = (text) => (standing.time ? text : ABSENT);
  return [
    h(`div.run.${tone(trouble)}`,
      link('run', {name: run.id}, run.name),
      settings.group && h('span.muted', link('./', {group: settings.group}, settings.group)),
      h('p.muted', {title: standing.summary ?? ''}, standing.summary)),
    chip(activity.status),
    count(activity.last_step),
    number(activity.last_loss),
    number(standing.forecast?.loss),
    diagnosed(h(`span.${tone(standing.phase)}`, words(standing.phase))),
    diagnosed(words(standing.label)),
    diagnosed(h('code', standing.move)),
    events ? h(`span.${activity.open_events ? tone(trouble) : ''}`, events) : ABSENT,
    ago(activity.last_seen, now),
  ];
}

// Returns the function that fills it from a page.
function runList(main) {
  const query = new URLSearchParams(location.search);
  const filter = h('input', {type: 'search', placeholder: 'Name or group', ariaLabel: 'Filter'});
  const [lead, body] = [h('p.lead'), h('section.card')];
  const title = query.get('group') || 'Runs';
  document.title = `${title} · optatlas`;
  main.replaceChildren(h('header', h('a.brand', {href: './'}, 'optatlas'), h('h1', title), filter), lead, body);

  return function fill({list: {runs, unlisted}, now}) {
    const tally = (test) => runs.filter(test).length;
    const troubled = tally(({trouble}) => trouble !== 'TROUBLE_NONE');
    const running = tally(({run}) => run.activity?.status === 'RUN_RUNNING');
    lead.replaceChildren(`${running} running. `, troubled
      ? h('strong.critical', `${troubled} ${troubled === 1 ? 'needs' : 'need'} a look.`)
      : 'None is in trouble.');

    filter.oninput = () => {
      const shown = runs.filter(({run}) =>
        `${run.name} ${run.settings?.group ?? ''}`.toLowerCase().includes(filter.value.toLowerCase()));
      body.replaceChildren(
        runs.length
          ? table(['run', 'status', 'step.number.wide', 'loss.number', 'forecast.number.wide',
            'phase.wide', 'ceiling.wide', 'advice.wide', 'events.number.wide', 'seen.number.wide'],
          shown.map((listed) => runRow(listed, now)))
          : h('p', 'No runs yet. Send one with ', h('code', 'optatlas send FILE'), '.'),
        h('p.muted.note',
          Number(unlisted) > 0 && `${count(unlisted)} more are not listed; choose a group. `,
          !query.has('all') &&
            ['Seen in the last 30 days. ', link('./', [...query, ['all', '']], 'Show older runs too')]));
    };
    filter.oninput();
  };
}
