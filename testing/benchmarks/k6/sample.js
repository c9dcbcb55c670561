// Load test for the sample's API key quota. scripts/load starts the sample with a limit of QUOTA requests per year, and
// sets SCENARIO to the name of the scenario to run.
import { sleep } from 'k6';
import exec from 'k6/execution';
import http from 'k6/http';
import { Counter } from 'k6/metrics';

const quota = Number(__ENV.QUOTA);
const allowed = new Counter('allowed');
const rejected = new Counter('rejected');
const failed = new Counter('failed');

const scenarios = {
  // Sends 500 requests per second for 30 s, distributed over 1,000 keys.
  steady: {
    settings: { executor: 'constant-arrival-rate', rate: 500, duration: '30s', preAllocatedVUs: 1000 },
    getKey: () => exec.scenario.iterationInTest % 1000,
    thresholds: { http_req_duration: ['p(95)<100'], allowed: ['count>=15000'] },
  },
  // Sends 1,000 concurrent requests with the same key.
  burst: {
    settings: { executor: 'per-vu-iterations', vus: 1000, iterations: 1 },
    getKey: () => 'all',
    thresholds: { allowed: [`count==${quota}`], rejected: [`count==${1000 - quota}`] },
  },
  // Simulates 10,000 users. Each user has its own connection and key, and sends five requests, 2 to 6 s apart.
  crowd: {
    settings: { executor: 'per-vu-iterations', vus: 10000, iterations: 5, maxDuration: '3m' },
    getKey: () => exec.vu.idInTest,
    sleepAfterRequest: () => sleep(2 + 4 * Math.random()),
    thresholds: { allowed: ['count==50000'] },
  },
};
const scenario = scenarios[__ENV.SCENARIO];

export const options = {
  scenarios: { [__ENV.SCENARIO]: scenario.settings },
  thresholds: { failed: ['count==0'], ...scenario.thresholds },
  discardResponseBodies: true,
};

export default function () {
  const headers = { 'X-Api-Key': `${__ENV.SCENARIO}-${scenario.getKey()}` };
  const { status } = http.get(`http://127.0.0.1:${__ENV.PORT}/api/totals`, { headers });
  ({ 200: allowed, 429: rejected }[status] || failed).add(1);
  scenario.sleepAfterRequest?.();
}
