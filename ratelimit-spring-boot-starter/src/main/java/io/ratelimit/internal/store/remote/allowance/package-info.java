/** Serves acquisitions without a round trip. Prefetch writes their permits to the store before the calls, and a tolerance writes them afterwards. */
@NullMarked
package io.ratelimit.internal.store.remote.allowance;

import org.jspecify.annotations.NullMarked;
