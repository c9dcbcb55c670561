// The caller page, which shows one bucket of one limit and the actions that modify the bucket.

/**
 * @typedef {object} Caller
 * @property {string} name the name of the limit
 * @property {Fields} selector identifies the bucket in requests: by key if the key is known, because the tier may
 *   depend on the key, and otherwise by bucket id
 * @property {string} description the text that identifies the caller and the limit in dialogs and results
 */

/**
 * @param {Bucket} bucket
 * @returns {[state: string, detail?: string, className?: string]}
 */
function describeState(bucket) {
  if (bucket.mode === 'OFF') return ['Not limited', 'the limit is off'];
  if (bucket.mode === 'SOFT' && bucket.remaining === 0) return ['In overage', 'calls are counted, and not rejected', 'shadow'];
  const isEnforced = bucket.mode !== 'SHADOW';
  /** @type {(state: string, detail: string) => [string, string, string]} */
  const describeRejection = (state, detail) =>
    isEnforced ? [state, detail, 'refused'] : [`Would be ${state.toLowerCase()}`, 'but shadow mode rejects nobody', 'shadow'];
  const fullTime = bucket.resetTime ? `full by ${formatTime(bucket.resetTime)}` : '';
  if (bucket.window === 'lifetime' && bucket.remaining === 0) return describeRejection('Without balance', '');
  if (bucket.limit === 0) return describeRejection('Blocked', '');
  if (bucket.lockedUntil) return describeRejection('Locked out', `until ${formatTime(bucket.lockedUntil)}`);
  if (bucket.pausedUntil) return describeRejection('Paused', `until ${formatTime(bucket.pausedUntil)}`);
  if (bucket.remaining === undefined && bucket.note) return ['Unknown'];
  if (!bucket.found) return ['Full', 'or never used: check the key and the limit'];
  return bucket.remaining ? ['In use', fullTime, 'good'] : describeRejection('Used up', fullTime);
}

/**
 * Reads the bucket again after a write, so that the result shows the server's state and not the requested values.
 * @param {Caller} caller
 * @param {string} prefix
 */
async function describeCurrentState({name, selector, description}, prefix) {
  try {
    const {bucket} = /** @type {BucketDetail} */ (await readJson([name], selector));
    const quota = bucket.limit ? `, at ${formatQuota(bucket.limit, bucket.window)}` : '';
    return `${prefix} Now ${description} is: ${describeState(bucket)[0].toLowerCase()}${quota}.`;
  } catch (error) {
    return `${prefix} The state of ${description} could not be read. ${getMessage(error)}`;
  }
}

/**
 * @param {Caller} caller
 * @param {Bucket} bucket
 */
const renderResetButton = (caller, bucket) => createActionButton({
  label: 'Reset',
  question: `Reset ${caller.description}?`,
  effect: [
    bucket.used === undefined ? 'This discards their usage' : `This discards ${formatCount(bucket.used, 'used permit')}`,
    ', ends any lockout of this bucket, and cannot be undone.',
    bucket.limit === 0 ? ' They stay blocked.' : '',
  ].join(''),
  write: fields => writeJson('DELETE', [caller.name, 'bucket'], {...caller.selector, ...fields}),
  describeResult: ({discarded}) =>
    describeCurrentState(caller, discarded === undefined ? 'It is reset.' : `The reset discarded ${formatCount(discarded, 'used permit')}.`),
});

/**
 * Renders the override buttons. "Raise" is shown only if the effective limit is known, and accepts only a higher limit.
 * @param {Caller} caller
 * @param {Bucket} bucket
 * @param {Policy[]} overrides
 */
function renderOverrideButtons(caller, bucket, overrides) {
  const {name, selector, description} = caller;
  /** @param {Fields} fields */
  const writeOverride = fields => writeJson('POST', [name], {...selector, ...fields});
  const describeResult = () => describeCurrentState(caller, 'The override is saved.');
  const replacement = describeReplacedOverride(overrides);
  const currentQuota = bucket.limit === undefined
    ? 'Their limit is unknown, so a new one may be lower. Look them up by key to see it.'
    : `They have ${formatQuota(bucket.limit, bucket.window)} now.`;
  return [
    bucket.limit ? createActionButton({
      label: 'Raise',
      question: `Raise the limit of ${description}?`,
      effect: currentQuota + replacement,
      inputs: [['limit', 'New limit', 2 * bucket.limit], ['ttl', 'For how long', '1d']],
      async write(fields) {
        const limit = removeGrouping(fields.limit);
        // The limit may have changed since the dialog opened.
        const current = /** @type {BucketDetail} */ (await readJson([name], selector)).bucket.limit ?? bucket.limit ?? 0;
        if (!/^\d+$/.test(limit)) throw new Error(`limit is '${limit}', which is not a whole number.`);
        if (Number(limit) <= current) throw new Error(`limit must be above their present ${formatNumber(current)}. Use “Set limit” to lower it.`);
        return writeOverride({...fields, limit});
      },
      describeResult,
    }) : null,
    createActionButton({
      label: 'Set limit',
      question: `Set the limit of ${description}?`,
      effect: currentQuota + replacement,
      inputs: [['limit', 'New limit', ''], ['ttl', 'For how long', '1d']],
      write: fields => writeOverride({...fields, limit: removeGrouping(fields.limit)}),
      describeResult,
    }),
    // The login guard exempts an account's known addresses from login-account, so a block would not apply to them.
    name !== 'login-account' && createActionButton({
      label: 'Block',
      question: `Block ${description}?`,
      effect: `Every call that counts in this bucket is rejected.${bucket.found ? '' : ' It is not in use now, so check the key and the limit.'}${replacement}`,
      inputs: [['ttl', 'For how long', '1h']],
      write: fields => writeOverride({limit: 0, ...fields}),
      describeResult,
    }),
    overrides.length > 0 && createActionButton({
      label: 'Drop overrides',
      question: `Drop the overrides of ${description}?`,
      effect: 'They get the limit that they would otherwise have.',
      write: fields => writeJson('DELETE', [name, 'override'], {...selector, ...fields}),
      describeResult: () => describeCurrentState(caller, 'The overrides are dropped.'),
    }),
  ];
}

/**
 * @param {string} accountName
 * @param {Account} account
 */
function renderAccount(accountName, {lockedUntil, note}) {
  return createCard(`Lock-outs of the account “${accountName}”`,
    createNotice(note),
    createBlock('tiles', lockedUntil
      ? createTile('Lock-outs', 'Locked out', `at one or more addresses; the last lockout was set to end at ${formatTime(lockedUntil)}`, 'refused')
      : createTile('Lock-outs', 'None on record')),
    createBlock('row', createActionButton({
      label: 'Unlock',
      question: `Unlock the account “${accountName}”?`,
      effect: 'This clears its failed logins and lockouts at every address. An address that has used up login-address stays rejected.',
      write: fields => writeJson('DELETE', ['_login', 'lockouts'], {account: accountName, ...fields}),
      describeResult: result => `The account “${accountName}” is unlocked${result.note ? '' : ' at every address'}.`,
    })));
}

/**
 * @param {string} name
 * @param {string} bucketId
 */
const createBucketPanel = (name, bucketId) => createLoader(async () => {
  const {key, account} = identitiesByBucketId.get(bucketId) ?? {};
  const identity = key ?? account;
  // The server rejects a key in bucket id format as ambiguous if its bucket is unused, so send bucketId instead.
  const selector = key && !BUCKET_ID_PATTERN.test(key) ? {key} : {bucketId};
  /** @type {BucketDetail} */
  const limit = await readJson([name], selector);
  const bucket = limit.bucket;
  const caller = {name, selector, description: `${identity ? `“${identity}”` : `bucket ${bucket.bucketId}`} under ${limit.name}`};
  const overrides = limit.overrides.filter(policy => policy.bucketId);
  return [
    account && renderAccount(account, await readJson(['_login', 'lockouts'], {account})),
    createCard([createLink(limit.name, 'limit', limit.name), renderModeBadge(bucket), identity && ` “${identity}”`, ' ', createElement('code', {className: 'soft'}, bucket.bucketId)],
      createNotice(bucket.note),
      createBlock('tiles',
        limit.adaptive && bucket.limit !== 0
          ? createTile('State', 'Shares the limit', 'with all other callers')
          : createTile('State', ...describeState(bucket)),
        !limit.adaptive && createTile('Remaining', bucket.remaining === undefined ? 'Unknown' : formatNumber(bucket.remaining)),
        bucket.limit === undefined && !limit.adaptive
          ? createTile('Limit', 'Unknown', identity ? 'it depends on the request' : 'it depends on the key, and only the id is known')
          : createTile('Limit', formatQuota(bucket.limit, bucket.window), bucket.source && `from ${bucket.source}`)),
      overrides.map(policy => createParagraph(`Overridden by ${policy.updatedBy}: ${formatPolicy(policy)}`)),
      limit.byAccount && !account && createDetail("To see and end an account's lockouts at every address, look it up by its name."),
      createBlock('row', !account && !limit.adaptive && renderResetButton(caller, bucket), !limit.fixed && renderOverrideButtons(caller, bucket, overrides))),
  ];
});

/**
 * @param {string} [name]
 * @param {string} [bucketId]
 * @returns {Page}
 */
function createCallerPage(name, bucketId) {
  const lookup = createLookupForm(name);
  const panels = name && bucketId ? [createBucketPanel(name, bucketId)] : [];
  lookup.load();
  return {content: [createTitle('Find a caller'), panels.map(panel => panel.element), lookup.element], refreshed: panels};
}
