// The overview page, which shows the status of the store, the instances and every limit.

const RECENT_MINUTE_COUNT = 5;

/** @param {{mode: string, limit?: number}} limit */
function renderModeBadge({mode, limit}) {
  if (mode === 'ENFORCE') return limit === 0 && createBadge('blocked', 'refused');
  return createBadge(formatConstant(mode), mode === 'SHADOW' ? 'shadow' : 'soft');
}

/** @type {(label: string, store: StoreStatus) => HTMLElement} */
const renderStoreTile = (label, store) => createTile(
  label, store.degraded ? 'Degraded' : 'Healthy', [store.type, store.cause].filter(Boolean).join(': '), store.degraded ? 'refused' : 'good');

/** @param {ClusterView} cluster */
function sumSeries(cluster) {
  const hours = Object.values(cluster.limits);
  /** @param {keyof MinuteSeries} name */
  const sumMinutes = name => Array.from({length: MINUTE_COUNT}, (_, minute) => sumValues(hours.map(hour => hour[name][minute])));
  return {allowed: sumMinutes('allowed'), refused: sumMinutes('refused'), shadow: sumMinutes('shadow')};
}

/** @param {MinuteSeries} hour */
const isRejectingNow = hour => sumValues(hour.refused.slice(-RECENT_MINUTE_COUNT)) > 0;

/**
 * Returns a limit's sort rank. The rank depends on the state and not on counts, so a refresh rarely reorders the rows.
 * @param {MinuteSeries} hour
 */
const getRank = hour => [isRejectingNow(hour), sumValues(hour.refused) > 0, hour !== EMPTY_SERIES, true].indexOf(true);

/**
 * @param {Limit} limit
 * @param {MinuteSeries} hour
 */
function renderLimitRow(limit, hour) {
  const rejectedCount = sumValues(hour.refused);
  const shadowCount = sumValues(hour.shadow);
  return [
    [
      createLink(limit.name, 'limit', limit.name),
      renderModeBadge(limit),
      isRejectingNow(hour) && createBadge('rejecting now', 'refused'),
      limit.adaptive?.overloaded && createBadge('overloaded', 'refused'),
      limit.hostsWarning && createBadge('no calls seen'),
      createDetail(formatQuota(limit.limit, limit.window), limit.key && `, by ${limit.key}`),
    ],
    hour === EMPTY_SERIES ? createDetail('No calls') : renderBars(hour),
    formatNumber(sumValues(hour.allowed)),
    [
      rejectedCount ? createStrong(formatNumber(rejectedCount), 'refused') : createElement('span', {className: 'soft'}, 0),
      shadowCount > 0 && createElement('small', {className: 'shadow'}, `${formatNumber(shadowCount)} in shadow`),
    ],
  ];
}

/**
 * @param {Limit[]} limits
 * @param {ClusterView} cluster
 */
function renderLimitTable(limits, cluster) {
  const rows = limits
    .toSorted((first, second) => getRank(getSeries(cluster, first.name)) - getRank(getSeries(cluster, second.name)))
    .map(limit => renderLimitRow(limit, getSeries(cluster, limit.name)));
  return createTable('limits', [['Limit'], ['Last hour'], ['Allowed', 'number wide'], ['Rejected', 'number']], rows);
}

/**
 * Returns whether `instance` stopped reporting without a shutdown: it has crashed, or it cannot reach the store.
 * @param {Instance} instance
 */
const isUnresponsive = instance => !instance.live && !instance.stopped;

/** @param {Instance} instance */
const renderInstanceRow = instance => [
  [
    instance.host, ' ', createCode(instance.id),
    instance.self && createBadge('this one'),
    instance.stopped && createBadge('stopped'),
    isUnresponsive(instance) && [createBadge('not reporting', 'shadow'), createDetail('It has crashed, or it cannot reach the store.')],
    instance.shadow.length > 0 && createElement('small', {className: 'shadow'}, `In shadow mode there alone: ${instance.shadow.join(', ')}`),
  ],
  formatTime(instance.seenAt),
];

/**
 * @param {Overview} overview
 * @param {ClusterView} cluster
 */
function renderSummary(overview, cluster) {
  const rejectingCount = Object.values(cluster.limits).filter(isRejectingNow).length;
  const liveCount = cluster.instances.filter(instance => instance.live).length;
  const unresponsiveCount = cluster.instances.filter(isUnresponsive).length;
  return [
    createNotice(cluster.note),
    overview.rejectedConfiguration && createError(`A refresh of the configuration was rejected: ${overview.rejectedConfiguration}`),
    overview.policiesEnabled === false && createNotice('Run-time policies are switched off on this instance.'),
    createBlock('tiles',
      createTile('Limits rejecting', `${formatNumber(rejectingCount)} of ${formatNumber(overview.limits.length)}`,
        `in the last ${RECENT_MINUTE_COUNT} minutes`, rejectingCount ? 'refused' : ''),
      renderStoreTile('Store', cluster.store),
      renderStoreTile('Policies', cluster.repository),
      createTile('Instances', formatNumber(liveCount), unresponsiveCount ? `and ${formatNumber(unresponsiveCount)} not reporting` : 'seen now')),
    createCard('Checks in the last hour', renderHourChart(sumSeries(cluster))),
  ];
}

/** @returns {Page} */
function createOverviewPage() {
  const filter = createElement('input', {type: 'search', placeholder: 'Filter by name', ariaLabel: 'Filter by name'});
  const limitList = createBlock('');
  const instanceList = createBlock('');
  const details = createElement('div', {hidden: true},
    createElement('section', {}, createBlock('heading', createElement('h2', {}, 'Limits'), filter), limitList),
    createCard('Instances', instanceList));

  const summary = createLoader(async () => {
    /** @type {[Overview, ClusterView]} */
    const [overview, cluster] = await Promise.all([readJson([]), readJson(['_fleet'])]);
    const showLimits = () => {
      const matches = overview.limits.filter(limit => limit.name.toLowerCase().includes(filter.value.trim().toLowerCase()));
      const placeholder = filter.value ? 'No limit has such a name.' : 'This application has no limits yet.';
      replaceContent(limitList, matches.length ? renderLimitTable(matches, cluster) : createPlaceholder(placeholder));
    };
    filter.oninput = showLimits;
    showLimits();
    replaceContent(instanceList, createTable('instances', [['Instance'], ['Last seen']], cluster.instances.map(renderInstanceRow)));
    details.hidden = false;
    return renderSummary(overview, cluster);
  });
  return {content: [createTitle('Overview'), summary.element, details], refreshed: [summary]};
}
