// The HTTP client for the actuator endpoint. URLs are derived from the page's URL, so they work with any context path,
// port or proxy.

/** @typedef {Record<string, string | number | undefined>} Fields */

const PAGE_PATH = location.pathname.replace(/\/$/, '');
const REQUEST_TIMEOUT_MILLIS = 20_000;

/** @type {Session} */
let session;

class RequestError extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if there was no response
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function loadSession() {
  session = await parseResponse(await sendRequest(`${PAGE_PATH}/session`));
  if (!session.actuator) throw new Error('The console reads the ratelimits endpoint. Add that to management.endpoints.web.exposure.include.');
}

/**
 * Returns the reason why writes are disabled, or '' if they are enabled.
 * Writes are disabled inside a frame to prevent clickjacking.
 */
function getReadOnlyReason() {
  if (window.top !== window) return 'Open the console outside a frame to make changes';
  return session.writable ? '' : 'Set management.endpoint.ratelimits.access=unrestricted to make changes';
}

/** Returns the URL of Spring Security's default sign-in page, if the application has one. */
async function findSignInUrl() {
  const url = new URL('../login', location.origin + PAGE_PATH).pathname;
  const response = await sendRequest(url, {headers: {Accept: 'text/html'}}).catch(() => null);
  return response?.ok && response.headers.get('Content-Type')?.startsWith('text/html') ? url : undefined;
}

/**
 * @param {string[]} path
 * @param {Fields} query
 */
function buildUrl(path, query = {}) {
  const base = PAGE_PATH.slice(0, -session.console.length) + session.actuator;
  const search = String(new URLSearchParams(omitEmptyFields(query)));
  return [base, ...path.map(encodeURIComponent)].join('/') + (search && `?${search}`);
}

/** @param {Fields} fields */
const omitEmptyFields = fields =>
  Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, String(value ?? '')]).filter(([, value]) => value !== ''));

/** @type {<T>(path: string[], query?: Fields) => Promise<T>} */
const readJson = async (path, query) => parseResponse(await sendRequest(buildUrl(path, query)));

/**
 * Sends a write request with the session's CSRF token, and retries with the cookie's token after a 403.
 * Spring Security's spa() configuration expects the cookie's token, and other configurations expect the session's.
 * @param {'POST' | 'DELETE'} method
 * @param {string[]} path
 * @param {Fields} fields
 * @returns {Promise<WriteResult>}
 */
async function writeJson(method, path, fields) {
  await loadSession();
  /** @param {string | undefined} token */
  const sendWithToken = token => sendRequest(method === 'POST' ? buildUrl(path) : buildUrl(path, fields), {
    method,
    body: method === 'POST' ? JSON.stringify(omitEmptyFields(fields)) : undefined,
    headers: {'Content-Type': 'application/json', ...(token && session.csrfHeader && {[session.csrfHeader]: token})},
  });
  const response = await sendWithToken(session.csrfToken);
  const cookie = session.csrfHeader && document.cookie.match(/(?:^|; )XSRF-TOKEN=([^;]+)/);
  return parseResponse(response.status === 403 && cookie ? await sendWithToken(cookie[1]) : response);
}

/**
 * @param {string} url
 * @param {{method?: string, body?: string, headers?: Record<string, string>}} options
 */
async function sendRequest(url, options = {}) {
  try {
    return await fetch(location.origin + url, {
      ...options,
      headers: {Accept: 'application/json', ...options.headers},
      cache: 'no-store',
      redirect: 'manual',
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MILLIS),
    });
  } catch {
    throw new RequestError('The application did not answer.' + (options.method ? ' Look in the history before you try again.' : ''), 0);
  }
}

/** @param {Response} response */
async function parseResponse(response) {
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  if (response.type === 'opaqueredirect' || response.status === 401) {
    dispatchEvent(new Event('signedout'));
    throw new RequestError('You are not signed in. Sign in to the application, and try again.', 401);
  }
  if (response.status === 403) throw new RequestError('Your account may not do this.', 403);
  throw new RequestError(body?.error?.message ?? body?.detail ?? `The application answered ${response.status}.`, response.status);
}
