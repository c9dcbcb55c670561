// Types for the fields of the actuator's JSON that the page reads. Only the type checker uses this file.

/**
 * @typedef {object} Session
 * @property {string} console
 * @property {string} [actuator]
 * @property {boolean} writable
 * @property {string} [user]
 * @property {string} [csrfHeader]
 * @property {string} [csrfToken]
 */

/**
 * @typedef {object} Limit
 * @property {string} name
 * @property {number} [limit] absent for an adaptive limit without a ceiling
 * @property {{overloaded: boolean, currentLimit?: number}} [adaptive]
 * @property {number} [inFlight]
 * @property {number} [waiting]
 * @property {string} [window] absent for a concurrency limit
 * @property {string} algorithm
 * @property {string} mode
 * @property {string} [key]
 * @property {boolean} [fixed] true if no override can apply
 * @property {boolean} [byAccount] true if the login guard keys the limit by account name
 * @property {string} [disagreement]
 * @property {string} [hostsWarning]
 * @property {Record<string, number>} [tiers]
 * @property {string[]} appliesTo
 * @property {Record<string, string>} sources
 */

/** @typedef {Limit & {overrides: Policy[]}} LimitDetail */
/** @typedef {LimitDetail & {bucket: Bucket}} BucketDetail */
/** @typedef {{limits: Limit[], rejectedConfiguration?: string, policiesEnabled?: boolean}} Overview */

/**
 * @typedef {object} Bucket
 * @property {boolean} found
 * @property {string} bucketId
 * @property {number} [limit] absent if the limit depends on a key that is unknown
 * @property {string} [window]
 * @property {string} mode
 * @property {string} [source]
 * @property {number} [remaining]
 * @property {number} [used]
 * @property {string} [resetTime]
 * @property {string} [lockedUntil]
 * @property {string} [pausedUntil]
 * @property {string} [note]
 */

/** @typedef {{bucketId: string, lockedUntil?: string, note?: string}} Account */

/**
 * @typedef {object} Policy
 * @property {string} [entry]
 * @property {string} [reason]
 * @property {string} [bucketId]
 * @property {string} [tier]
 * @property {number} [limit]
 * @property {string} [window]
 * @property {number} [burst]
 * @property {string} [mode]
 * @property {string} [expiresAt]
 * @property {string} updatedBy
 */

/**
 * @typedef {object} Change
 * @property {string} id
 * @property {string} at
 * @property {string} by
 * @property {string} [reason]
 * @property {string} resource
 * @property {Policy[]} before
 * @property {Policy[]} after
 * @property {number} [omitted]
 * @property {{bucketId: string, discarded?: number, unlock: boolean}} [reset]
 * @property {boolean} canUndo
 */

/** @typedef {{note?: string, historyNote?: string, discarded?: number, entry?: string}} WriteResult */

/** @typedef {{allowed: number[], refused: number[], shadow: number[]}} MinuteSeries */
/** @typedef {{type: string, degraded: boolean, cause?: string}} StoreStatus */
/** @typedef {{id: string, host?: string, seenAt: string, live: boolean, stopped: boolean, self: boolean, shadow: string[]}} Instance */
/** @typedef {{instances: Instance[], limits: Record<string, MinuteSeries>, store: StoreStatus, repository: StoreStatus, note?: string}} ClusterView */
/** @typedef {{bucketId: string, key?: string, everyone?: boolean, calls: number}} TopCaller */

/**
 * @typedef {object} Replay
 * @property {boolean} sampled
 * @property {string} [tier]
 * @property {number} limit
 * @property {string} window
 * @property {string} from
 * @property {string} until
 * @property {number} callers
 * @property {number} calls
 * @property {HistogramBar[]} histogram
 * @property {TriedLimit} [tried]
 * @property {number} [suggested]
 * @property {number} [suggestedRefuses]
 * @property {string} [reason] the reason why no limit is suggested
 */

/** @typedef {Replay | {reason: string}} Sizing */
/** @typedef {{from: number, to: number, callers: number}} HistogramBar */
/** @typedef {{limit: number, refused?: {callers: number, calls?: number}, reason?: string}} TriedLimit */
