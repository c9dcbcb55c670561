// The sizing panel, which shows how a different limit would have affected the recorded calls.

/**
 * @param {TriedLimit} tried
 * @param {Replay} replay
 */
function renderTriedLimit({limit, refused, reason}, replay) {
  if (!refused) return createNotice(`The data cannot tell what a limit of ${formatNumber(limit)} would have done. ${reason}`);
  const callers = `${formatNumber(refused.callers)} of ${formatCount(replay.callers, 'caller')}`;
  const permits = refused.calls === undefined ? '' : `, and ${formatCount(refused.calls, 'permit')}`;
  return createElement('p', {className: 'notice', role: 'status'},
    `A limit of ${formatNumber(limit)} would have rejected `, createStrong(callers + permits), '.');
}

/** @param {Replay} replay */
function renderSuggestion({suggested, suggestedRefuses = 0, window, reason}) {
  if (suggested === undefined) return createParagraph(reason);
  const rejectedCallers = suggestedRefuses ? `at most ${formatCount(suggestedRefuses, 'caller')}, which is under 0.1%` : 'nobody';
  return createParagraph('Suggested: ', createStrong(formatQuota(suggested, window)), `. It would have rejected ${rejectedCallers}.`);
}

/** @param {Sizing} sizing */
function renderSizing(sizing) {
  if (!('callers' in sizing)) return createPlaceholder(sizing.reason);
  const span = `from ${formatTime(sizing.from)} to ${formatTime(sizing.until)}`;
  if (sizing.callers === 0) return createPlaceholder(`No calls${sizing.sampled ? ' in the sample' : ''} ${span}.`);
  const threshold = sizing.tried?.limit ?? sizing.limit;
  return [
    sizing.tried && renderTriedLimit(sizing.tried, sizing),
    renderSuggestion(sizing),
    createElement('h3', {}, `${formatCount(sizing.callers, 'caller')} ${span}, by their busiest ${sizing.window}`),
    renderHistogram(sizing.histogram, threshold),
    createDetail(
      sizing.histogram.some(bar => bar.from > threshold) && `Red bars are above ${formatNumber(threshold)}. `,
      sizing.sampled && 'The figures come from a sample of the callers. ',
      'Callers who have a limit of their own are left out.'),
  ];
}

/**
 * @param {string} name
 * @returns {Loader}
 */
function createSizingPanel(name) {
  const limitInput = createElement('input', {name: 'tried', inputMode: 'numeric', size: 12, autocomplete: 'off'});
  const tierSelect = createElement('select', {name: 'tier', onchange: submit});
  const tierField = createField('For callers in', tierSelect);
  const form = createForm('row', submit, createField('Try a limit', limitInput), tierField, createElement('button', {}, 'Try'));
  form.hidden = true;
  // The last submitted limit. A refresh uses this value, because limitInput may hold incomplete input.
  let triedLimit = '';

  const sizingLoader = createLoader(async () => {
    /** @type {Limit} */
    const limit = await readJson([name]);
    form.hidden = !limit.window;
    tierField.hidden = !limit.tiers;
    if (!limit.window) return createPlaceholder('A concurrency limit has no windows to size it by.');
    if (tierSelect.length === 0) {
      tierSelect.append(new Option('no tier', ''), ...Object.keys(limit.tiers ?? {}).map(tier => new Option(tier, tier)));
    }
    try {
      return renderSizing(await readJson([name, 'sizing'], {limit: triedLimit, tier: tierSelect.value}));
    } catch (error) {
      if (error instanceof RequestError) error.message = replaceFieldNames(error.message, [['limit', 'Try a limit', '']]);
      throw error;
    }
  });

  function submit() {
    triedLimit = removeGrouping(limitInput.value);
    sizingLoader.load();
  }
  return {element: createBlock('', form, sizingLoader.element), load: sizingLoader.load};
}
