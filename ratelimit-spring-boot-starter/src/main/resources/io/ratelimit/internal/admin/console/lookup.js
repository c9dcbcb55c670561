// Finds a caller's bucket from a 429 response body, a key, an account name or a bucket id.

/**
 * The key or account name for each bucket id that was looked up. These values are not put in the URL, so they do not
 * appear in the browser's history.
 * @type {Map<string, {key?: string, account?: string}>}
 */
const identitiesByBucketId = new Map();

const BUCKET_ID_PATTERN = /^[0-9a-f]{32}$/i;
const QUOTE_PATTERN = String.raw`(?:\\*["'“”„‘’«»]|&quot;)`;

/** Matches part of a 429 response: its status, its error code, or one of its JSON field names followed by a colon. */
const REJECTION_PATTERN = new RegExp(
  String.raw`^HTTP/[\d.]+ 429|Too Many Requests|RATE_LIMIT_EXCEEDED|(?:bucketId|retryAfter|resource|error|title)${QUOTE_PATTERN}\s*:|bucketId\s*[:=]`, 'i');

/**
 * Extracts the limit name and the bucket id from a 429 body in either error format. `text` may also contain headers,
 * be part of a log line, or have the typographic quotes that a chat program substitutes.
 * @param {string} text
 * @returns {{name?: string, bucketId: string} | undefined} undefined if the text is not part of a 429
 */
function parseRejection(text) {
  if (!REJECTION_PATTERN.test(text)) return undefined;
  /** @type {(member: string, valuePattern: string) => string | undefined} */
  const findMember = (member, valuePattern) =>
    text.match(new RegExp(String.raw`\b${member}${QUOTE_PATTERN}?\s*[:=]\s*${QUOTE_PATTERN}?${valuePattern}`))?.[1];
  const bucketId = findMember('bucketId', '([0-9a-f]{32})(?![0-9a-f])');
  if (!bucketId) throw new Error('This 429 cannot be read, because it has no complete bucketId. Paste the whole body, or give the key.');
  return {name: findMember('resource', String.raw`([^\s,\\"'“”„‘’«»&]+)(?=${QUOTE_PATTERN}|,)`), bucketId};
}

/**
 * Resolves `text` to a bucket on the server, which applies the same validation as for a write.
 * @param {Limit} selectedLimit
 * @param {string} text
 * @returns {Promise<string>} the route of the bucket's page
 */
async function findBucketRoute(selectedLimit, text) {
  const rejection = parseRejection(text);
  if (!rejection && selectedLimit.byAccount && !BUCKET_ID_PATTERN.test(text)) {
    /** @type {Account} */
    const {bucketId} = await readJson(['_login', 'lockouts'], {account: text});
    identitiesByBucketId.set(bucketId, {account: text});
    return formatRoute('caller', 'login-account', bucketId);
  }
  /** @type {BucketDetail} */
  const {name, bucket} = await readJson([rejection?.name ?? selectedLimit.name], rejection ? {bucketId: rejection.bucketId} : {key: text});
  if (rejection && !rejection.name && !bucket.found) {
    throw new Error(`This 429 cannot be read, because it names no limit, and ${name} has no such bucket. Select its limit.`);
  }
  if (!rejection && bucket.bucketId !== text.toLowerCase()) identitiesByBucketId.set(bucket.bucketId, {key: text});
  return formatRoute('caller', name, bucket.bucketId);
}

/**
 * @param {string | undefined} selectedName
 * @returns {Loader}
 */
function createLookupForm(selectedName) {
  const textArea = createElement('textarea', {name: 'caller', rows: 3, required: true, spellcheck: false});
  const limitSelect = createElement('select', {name: 'resource'});
  const errorArea = createBlock('');
  /** @type {Limit[]} */
  let limits = [];
  const controls = createLoader(async () => {
    ({limits} = /** @type {Overview} */ (await readJson([])));
    replaceContent(limitSelect, limits.map(({name}) => createElement('option', {value: name, selected: name === selectedName}, name)));
    return createBlock('row', createField('Limit, unless the 429 names it', limitSelect), createElement('button', {className: 'primary'}, 'Look up'));
  });

  async function submit() {
    const text = textArea.value.trim();
    const limit = limits[limitSelect.selectedIndex];
    try {
      if (!text || !limit) throw new Error('Select a limit, and give a 429 body, a key or a bucket id.');
      navigateTo(await findBucketRoute(limit, text));
    } catch (error) {
      const isAmbiguous = error instanceof RequestError && error.status === 400 && BUCKET_ID_PATTERN.test(text);
      replaceContent(errorArea, createError(getMessage(error), isAmbiguous && [' ', createLink('Open it as a bucket id', 'caller', limit.name, text)]));
    }
  }
  const form = createForm('stack', submit, createField('A 429 body, a key, an account or a bucket id', textArea), controls.element, errorArea);
  return {element: createElement('section', {}, form), load: controls.load};
}
