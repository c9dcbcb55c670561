// The limit page, which shows one limit's traffic in the last hour, top callers, sizing panel and change history.

/** @param {LimitDetail} limit */
function renderLimitActions(limit) {
  const name = limit.name;
  const overrides = limit.overrides.filter(policy => !policy.bucketId && !policy.tier);
  // Shadow mode that was set during a repository outage applies only to this instance. The override must be written
  // again to apply to the other instances.
  const isLocalShadow = limit.sources.mode === 'this instance alone';
  /** @param {string} prefix */
  const describeMode = prefix => readJson([name]).then(
    (/** @type {Limit} */ current) => `${prefix}${name} is in ${formatConstant(current.mode)} mode, at ${formatQuota(current.limit, current.window)}.`,
    () => `The change to ${name} is saved.`);
  return [
    !limit.fixed && (limit.mode === 'ENFORCE' || isLocalShadow) && createActionButton({
      label: 'Stop limiting',
      question: `Put ${name} in shadow mode${isLocalShadow ? ' on every instance' : ''}?`,
      effect: 'It goes on counting, and rejects nobody but the callers that are blocked.' + describeReplacedOverride(overrides),
      inputs: [['ttl', 'For how long', '1h']],
      write: fields => writeJson('POST', [name], {mode: 'shadow', ...fields}),
      describeResult: () => describeMode(''),
    }),
    (isLocalShadow || overrides.length > 0) && createActionButton({
      label: 'Drop overrides',
      question: `Drop the overrides of ${name}?`,
      effect: 'It goes back to what is declared. Overrides for single callers stay.',
      write: fields => writeJson('DELETE', [name, 'override'], fields),
      describeResult: () => describeMode('The overrides are dropped. '),
    }),
  ];
}

/** @param {Limit} limit */
function renderAdaptiveState({adaptive, inFlight, waiting, mode}) {
  if (!adaptive) return undefined;
  const effect = mode === 'ENFORCE' ? 'excess calls are rejected' : 'excess calls would be rejected';
  return createCard('This instance now', createBlock('tiles',
    adaptive.overloaded ? createTile('State', 'Overloaded', effect, 'refused') : createTile('State', 'Healthy', '', 'good'),
    createTile('Current limit', adaptive.currentLimit === undefined ? 'None' : formatNumber(adaptive.currentLimit)),
    createTile('In flight', formatNumber(inFlight ?? 0)),
    createTile('Waiting', formatNumber(waiting ?? 0))));
}

/**
 * @param {LimitDetail} limit
 * @param {ClusterView} cluster
 */
function renderLimitSummary(limit, cluster) {
  const sources = Object.entries(limit.sources).filter(([attribute]) => ['limit', 'mode'].includes(attribute));
  return [
    createParagraph(createStrong(formatQuota(limit.limit, limit.window)), `, ${formatConstant(limit.algorithm)}`,
      limit.key && [', by ', createCode(limit.key)], renderModeBadge(limit)),
    limit.tiers && createDetail('Tiers: ', Object.entries(limit.tiers).map(([tier, permits]) => `${tier} ${formatNumber(permits)}`).join(', ')),
    limit.appliesTo.length > 0 && createDetail(`On ${limit.appliesTo.join(', ')}`),
    sources.map(([attribute, source]) => createDetail(`Source of its ${attribute}: ${source}`)),
    limit.fixed && createDetail('It guards the management API, so only configuration can change it.'),
    createBlock('row', renderLimitActions(limit)),
    [limit.disagreement, limit.hostsWarning, cluster.note].map(createNotice),
    renderAdaptiveState(limit),
    createCard('Checks in the last hour', renderHourChart(getSeries(cluster, limit.name))),
  ];
}

/**
 * @param {string} name
 * @param {TopCaller[]} callers
 * @param {{heading: string, unit: string, placeholder: string}} labels
 */
function renderCallerTable(name, callers, {heading, unit, placeholder}) {
  if (callers.length === 0) return createBlock('', createElement('h3', {}, heading), createPlaceholder(placeholder));
  for (const {bucketId, key} of callers) {
    // The server truncates a long key, and appends an ellipsis. A truncated key cannot be used for a lookup.
    if (key && !key.endsWith('…') && !identitiesByBucketId.has(bucketId)) identitiesByBucketId.set(bucketId, {key});
  }
  const rows = callers.map(caller => [
    createLink(caller.everyone ? 'Everyone, in one bucket' : caller.key ?? createCode(caller.bucketId), 'caller', name, caller.bucketId),
    formatNumber(caller.calls),
  ]);
  return createBlock('', createTable('callers', [[heading], [unit, 'number']], rows));
}

/**
 * @param {string} name
 * @returns {Page}
 */
function createLimitPage(name) {
  const summary = createLoader(async () => {
    /** @type {[LimitDetail, ClusterView]} */
    const [limit, cluster] = await Promise.all([readJson([name]), readJson(['_fleet'])]);
    return renderLimitSummary(limit, cluster);
  });
  const callers = createLoader(async () => {
    /** @type {{heaviest: TopCaller[], mostRefused: TopCaller[]}} */
    const {heaviest, mostRefused} = await readJson([name, 'callers']);
    return createBlock('pair',
      renderCallerTable(name, heaviest, {heading: 'Heaviest', unit: 'Permits used', placeholder: 'No permits were used.'}),
      renderCallerTable(name, mostRefused, {heading: 'Most rejected', unit: 'Calls', placeholder: 'Nobody was rejected.'}));
  });
  const sizing = createSizingPanel(name);
  const changes = createChangeList([name, 'history']);
  return {
    content: [
      createTitle(name),
      summary.element,
      createCard(['Callers in the last 10 minutes', createBadge('estimate')], callers.element),
      createCard(['What should the limit be?', createBadge('replay')], sizing.element),
      createCard('History', changes.element),
    ],
    refreshed: [summary, callers, changes],
    refreshedSlowly: [sizing],
  };
}
