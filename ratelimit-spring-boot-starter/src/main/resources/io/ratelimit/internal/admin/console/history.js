// The history page, which lists run-time changes and bucket resets.

/** @param {Policy[]} policies */
const formatPolicies = policies => policies.map(formatPolicy).join('; ') || 'no policy';

/** @param {Change} change */
function renderChange(change) {
  /** @type {{bucketId?: string, tier?: string, entry?: string}} */
  const {bucketId, tier, entry} = change.reset ?? change.after[0] ?? change.before[0];
  const scope = bucketId ? `bucket ${bucketId}` : tier ? `the tier ${tier}` : entry ?? 'everyone';
  const undoButton = change.canUndo && createActionButton({
    label: 'Undo',
    name: change.id,
    question: `Undo this change to ${change.resource}, for ${scope}?`,
    effect: `It goes back from ${formatPolicies(change.after)} to ${formatPolicies(change.before)}.`,
    write: fields => writeJson('POST', [change.resource, 'undo'], {change: change.id, ...fields}),
    describeResult: () => `The change to ${change.resource}, for ${scope}, is undone.`,
  });
  return createElement('li', {},
    createBlock('',
      createBlock('', entry ? createLink(change.resource, 'lists') : createLink(change.resource, 'limit', change.resource), ', for ',
        bucketId ? ['caller ', createLink(createCode(bucketId.slice(0, 8)), 'caller', change.resource, bucketId)] : scope),
      createBlock('', renderEffect(change)),
      change.omitted && createDetail(`It deleted ${formatNumber(change.omitted)} more, which an undo does not bring back`),
      createDetail(`${change.by}, ${formatTime(change.at)}`, change.reason && [': ', createElement('q', {}, change.reason)])),
    undoButton);
}

/** @param {Change} change */
function renderEffect({reset, before, after}) {
  if (!reset) return [createElement('span', {className: 'soft'}, formatPolicies(before)), ' → ', createStrong(formatPolicies(after))];
  if (reset.unlock) return createStrong('unlocked at every address');
  return [createStrong('reset'), reset.discarded !== undefined && `, which discarded ${formatCount(reset.discarded, 'used permit')}`];
}

/** @param {string[]} path */
const createChangeList = path => createLoader(async () => {
  /** @type {{changes: Change[]}} */
  const {changes} = await readJson(path);
  return changes.length
    ? createElement('ul', {className: 'changes'}, changes.map(renderChange))
    : createPlaceholder('Nothing has been changed at run time.');
});

/** @returns {Page} */
function createHistoryPage() {
  const changes = createChangeList(['_history']);
  return {content: [createTitle('History'), createCard('Run-time changes, newest first', changes.element)], refreshed: [changes]};
}
