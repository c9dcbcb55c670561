package io.ratelimit.internal.engine.waiting;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.model.Share;
import java.util.ArrayDeque;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Queue;
import java.util.SequencedMap;
import java.util.SequencedSet;
import org.jspecify.annotations.Nullable;

/**
 * Orders the calls that wait for the permits of one concurrency bucket. The highest priority goes first. Within a
 * priority, the tenant that holds the fewest permits goes first, which results in max-min fair shares. Tenants that hold
 * equally many permits alternate.
 *
 * <p>A tenant has an entry only while it holds a permit, has a waiter or was recently admitted, so memory use does not depend on the total
 * number of tenants. This class never reads a clock, and is not thread-safe.
 *
 * @param <W> the type of a waiter
 */
public final class FairQueue<W> {
    private static final int RECENT_ADMISSION_COUNT = 64;

    /** The number of waiters that is enough to keep the permits busy, for a tenant whose calls are timing out. */
    private static final int MAX_WAITERS_AFTER_TIMEOUT = 48;

    private final class Tenant {
        final Share share;
        long heldPermits;

        /** Whether a waiter has timed out since this tenant last had no waiters. */
        boolean hasTimedOut;

        /** The number of this tenant's entries in {@code recentAdmissions}. */
        int recentCount;

        /** Maps each waiter, oldest first, to the time at which half of its maximum wait has elapsed. Null if there is none. */
        @Nullable
        SequencedMap<W, Long> waiters;

        Tenant(Share share) {
            this.share = share;
        }

        /** Includes the recent admissions, because a small limit has too few running calls to show a tenant's share. */
        long getRecentUsage() {
            return heldPermits + recentCount;
        }

        long getDemand() {
            return heldPermits + (waiters == null ? 0 : waiters.size());
        }
    }

    private final Map<Share, Tenant> tenantsByShare = new LinkedHashMap<>();

    /** The tenants that have waiters, least recently served first. */
    private final SequencedSet<Tenant> waitingTenants = new LinkedHashSet<>();

    private final Queue<Tenant> recentAdmissions = new ArrayDeque<>();
    private int waiterCount;
    private long heldPermits;

    public int getWaiterCount() {
        return waiterCount;
    }

    boolean isIdle() {
        return waiterCount == 0 && heldPermits == 0;
    }

    int getTenantCount() {
        return tenantsByShare.size();
    }

    public void recordAcquisition(Share share, long permits) {
        Tenant tenant = tenantsByShare.computeIfAbsent(share, Tenant::new);
        tenant.heldPermits += permits;
        heldPermits += permits;
        if (tenant.waiters != null) {
            waitingTenants.addLast(tenant);
        }
        tenant.recentCount++;
        recentAdmissions.add(tenant);
        if (recentAdmissions.size() > RECENT_ADMISSION_COUNT) {
            Tenant oldestTenant = recentAdmissions.remove();
            oldestTenant.recentCount--;
            removeIfIdle(oldestTenant);
        }
    }

    public void recordRelease(Share share, long permits) {
        Tenant tenant = tenantsByShare.get(share);
        if (tenant != null) {
            tenant.heldPermits -= permits;
            heldPermits -= permits;
            removeIfIdle(tenant);
        }
    }

    public void addWaiter(Share share, W waiter, long maxWaitNanos, long now) {
        Tenant tenant = tenantsByShare.computeIfAbsent(share, Tenant::new);
        if (tenant.waiters == null) {
            tenant.waiters = new LinkedHashMap<>();
            waitingTenants.add(tenant);
        }
        tenant.waiters.put(waiter, now + maxWaitNanos / 2);
        waiterCount++;
    }

    /** Removes {@code waiter}, and returns whether it was in the queue. */
    public boolean removeWaiter(Share share, W waiter) {
        Tenant tenant = tenantsByShare.get(share);
        if (tenant == null || tenant.waiters == null || tenant.waiters.remove(waiter) == null) {
            return false;
        }
        waiterCount--;
        if (tenant.waiters.isEmpty()) {
            tenant.waiters = null;
            tenant.hasTimedOut = false;
            waitingTenants.remove(tenant);
            removeIfIdle(tenant);
        }
        return true;
    }

    /** Records that a waiter of {@code share} has timed out. That waiter must still be in the queue. */
    public void recordTimeout(Share share) {
        Tenant tenant = tenantsByShare.get(share);
        if (tenant != null && tenant.waiters != null) {
            tenant.hasTimedOut = true;
        }
    }

    /** Returns whether another waiter of {@code share} would only use resources until it, or an older waiter, times out. */
    public boolean isBacklogLimitReached(Share share) {
        Tenant tenant = tenantsByShare.get(share);
        return tenant != null
                && tenant.hasTimedOut
                && requireNonNull(tenant.waiters).size() >= MAX_WAITERS_AFTER_TIMEOUT;
    }

    private void removeIfIdle(Tenant tenant) {
        if (tenant.getDemand() == 0 && tenant.recentCount == 0) {
            tenantsByShare.remove(tenant.share);
        }
    }

    /**
     * Returns the waiter that gets the next permit, or null if there is none. Within a tenant, the oldest waiter goes
     * first until it has used half of its maximum wait. The tenant then has a standing queue, and its newest waiter goes
     * first, so that the calls that succeed do not all wait for the maximum time.
     */
    public @Nullable W findNextWaiter(long now) {
        Tenant nextTenant = null;
        for (Tenant tenant : waitingTenants) {
            if (nextTenant == null
                    || tenant.share.priority() > nextTenant.share.priority()
                    || (tenant.share.priority() == nextTenant.share.priority()
                            && tenant.heldPermits < nextTenant.heldPermits)) {
                nextTenant = tenant;
            }
        }
        if (nextTenant == null) {
            return null;
        }
        SequencedMap<W, Long> waiters = requireNonNull(nextTenant.waiters);
        return (now < waiters.firstEntry().getValue() ? waiters.firstEntry() : waiters.lastEntry()).getKey();
    }

    /**
     * Returns the waiter that a new call of {@code share} may displace, or null if there is none. That waiter has a lower
     * priority, or belongs to a tenant that is further over its share.
     */
    public @Nullable W findDisplaceableWaiter(Share share) {
        Tenant lowestRankedTenant = null;
        for (Tenant tenant : waitingTenants) {
            if (lowestRankedTenant == null
                    || tenant.share.priority() < lowestRankedTenant.share.priority()
                    || (tenant.share.priority() == lowestRankedTenant.share.priority()
                            && tenant.getDemand() > lowestRankedTenant.getDemand())) {
                lowestRankedTenant = tenant;
            }
        }
        Tenant ownTenant = tenantsByShare.get(share);
        return lowestRankedTenant != null
                        && outranks(
                                share,
                                1 + (ownTenant == null ? 0 : ownTenant.getDemand()),
                                lowestRankedTenant,
                                lowestRankedTenant.getDemand())
                ? requireNonNull(lowestRankedTenant.waiters).firstEntry().getKey()
                : null;
    }

    /** Returns whether running or recent calls belong to a lower priority, or to a tenant that got far more than {@code share}. */
    public boolean outranksRecentCalls(Share share) {
        Tenant ownTenant = tenantsByShare.get(share);
        // The margin exceeds the random differences between tenants with equal shares.
        long ownCount = 2L * (ownTenant == null ? 0 : ownTenant.getRecentUsage()) + 4;
        for (Tenant tenant : tenantsByShare.values()) {
            if (tenant.getRecentUsage() > 0 && outranks(share, ownCount, tenant, tenant.getRecentUsage())) {
                return true;
            }
        }
        return false;
    }

    private boolean outranks(Share share, long ownCount, Tenant otherTenant, long otherCount) {
        int otherPriority = otherTenant.share.priority();
        return share.priority() > otherPriority || (share.priority() == otherPriority && ownCount < otherCount);
    }
}
