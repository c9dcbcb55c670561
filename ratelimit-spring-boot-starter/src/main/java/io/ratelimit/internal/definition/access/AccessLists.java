package io.ratelimit.internal.definition.access;

import io.ratelimit.CallerDeniedException;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.spi.Ticker;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** The allowlist and the denylist. The denylist takes precedence. */
public final class AccessLists {
    // These names cannot conflict with a limit's name, which never starts with an underscore.
    public static final String ALLOWLIST = "_allowlist";
    public static final String DENYLIST = "_denylist";

    private final AccessList allowlist = new AccessList(ALLOWLIST);
    private final AccessList denylist = new AccessList(DENYLIST);

    public static boolean isListName(@Nullable String name) {
        return ALLOWLIST.equals(name) || DENYLIST.equals(name);
    }

    /** Returns the list named {@code listName}, for which {@link #isListName} must be true. */
    public AccessList getList(String listName) {
        return listName.equals(ALLOWLIST) ? allowlist : denylist;
    }

    public boolean isAllowlisted(Supplier<CallContext> callSupplier, Ticker ticker) {
        if (allowlist.isEmpty()) {
            return false;
        }
        CallContext call = callSupplier.get();
        String verifiedAddress = call.isAddressVerified() ? call.getAddress() : null;
        boolean isAllowlisted =
                allowlist.containsCaller(verifiedAddress, call.getIdentity().getName(), ticker)
                        && !isDenylisted(call, ticker);
        if (isAllowlisted) {
            allowlist.recordMatch();
        }
        return isAllowlisted;
    }

    public boolean isDenylisted(CallContext call, Ticker ticker) {
        return !denylist.isEmpty()
                && denylist.containsCaller(call.getAddress(), call.getIdentity().getName(), ticker);
    }

    /** Counts a denied call, and returns the exception for it. */
    public CallerDeniedException recordDenial() {
        denylist.recordMatch();
        return new CallerDeniedException();
    }
}
