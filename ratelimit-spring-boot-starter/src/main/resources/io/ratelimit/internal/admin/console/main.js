// Shows the page that the URL fragment selects, and refreshes the page periodically.

/** @typedef {{content: Content, refreshed: Loader[], refreshedSlowly?: Loader[]}} Page */

/** @type {Map<string, (...parameters: string[]) => Page>} */
const PAGE_FACTORIES = new Map([
  ['limit', createLimitPage], ['caller', createCallerPage], ['lists', createListsPage], ['history', createHistoryPage],
]);
const REFRESH_MILLIS = 5000;
const SLOW_REFRESH_MILLIS = 30_000;

/** @type {Page} */
let currentPage;
let slowRefreshTime = 0;

function refreshPage() {
  slowRefreshTime = Date.now();
  currentPage.refreshedSlowly?.forEach(loader => loader.load());
  return refreshQuickParts();
}

const refreshQuickParts = () => Promise.all(currentPage.refreshed.map(loader => loader.load()));

function showPage() {
  const [kind, ...parameters] = location.hash.split('/').slice(1).map(segment => new URLSearchParams(`p=${segment}`).get('p') ?? '');
  document.querySelector('dialog')?.close();
  currentPage = (PAGE_FACTORIES.get(kind) ?? createOverviewPage)(...parameters);
  replaceContent(getElement('main'), currentPage.content);
  clearResult();
  const currentRoute = ['caller', 'lists', 'history'].includes(kind) ? formatRoute(kind) : formatRoute();
  for (const tab of getElement('nav').querySelectorAll('a')) tab.ariaCurrent = tab.hash === currentRoute ? 'page' : null;
  document.title = `${getElement('h1').textContent} · Rate limits`;
  refreshPage();
}

/** @param {string} route */
function navigateTo(route) {
  if (location.hash === route) showPage();
  else location.hash = route;
}

/** Returns whether text is selected. The periodic refresh pauses in that case, because it would clear the selection. */
const hasSelectedText = () => getSelection()?.isCollapsed === false;

async function refreshPeriodically() {
  if (!document.hidden && !document.querySelector('dialog') && !hasSelectedText()) {
    await (Date.now() - slowRefreshTime >= SLOW_REFRESH_MILLIS ? refreshPage() : refreshQuickParts());
  }
  setTimeout(refreshPeriodically, REFRESH_MILLIS);
}

/** @param {string | undefined} user */
async function showAccess(user) {
  const readOnlyReason = getReadOnlyReason();
  const signInUrl = user ? undefined : await findSignInUrl();
  replaceContent(getElement('#access'),
    createElement('span', {className: 'soft'}, user ? `Signed in as ${user}` : 'Not signed in'),
    signInUrl && [' ', createElement('a', {href: signInUrl}, 'Sign in')],
    readOnlyReason && createElement('span', {className: 'badge soft', title: readOnlyReason}, 'Read-only'));
}

loadSession().then(() => {
  showAccess(session.user);
  addEventListener('signedout', () => showAccess(undefined), {once: true});
  addEventListener('hashchange', () => {
    showPage();
    getElement('h1').focus();
  });
  document.addEventListener('selectionchange', () => {
    getElement('#paused').hidden = !hasSelectedText();
  });
  showPage();
  setTimeout(refreshPeriodically, REFRESH_MILLIS);
}, error => replaceContent(getElement('main'), createError(getMessage(error))));
