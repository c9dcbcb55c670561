package io.ratelimit.internal.engine;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.Permit;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.permit.UnlimitedPermit;
import io.ratelimit.internal.engine.plan.LimitPlan;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The rate-limited methods that the current thread is executing, so that a method body can look up its permits. */
public final class ActiveCallStack {

    private static final ThreadLocal<ActiveCallStack> CURRENT = ThreadLocal.withInitial(ActiveCallStack::new);

    // The outermost call is first in both lists. Two lists avoid allocating a frame for each call.
    private final List<LimitPlan> plans = new ArrayList<>(4);
    private final List<CallPermit> permits = new ArrayList<>(4);

    private ActiveCallStack() {}

    /**
     * Pushes a call onto the current thread's stack and returns the stack. The caller must call {@link #popCall} on it.
     */
    public static ActiveCallStack pushCall(LimitPlan plan, CallPermit permit) {
        ActiveCallStack stack = CURRENT.get();
        stack.plans.add(plan);
        stack.permits.add(permit);
        return stack;
    }

    public void popCall() {
        plans.removeLast();
        permits.removeLast();
    }

    /**
     * Returns the permit for {@code limit}, or null if the current thread is not in a method or request that has this
     * limit.
     */
    public static @Nullable Permit findPermit(Limit limit, CallContext call) {
        ActiveCallStack stack = CURRENT.get();
        for (int i = stack.plans.size() - 1; i >= 0; i--) {
            if (stack.plans.get(i).bindings().stream()
                    .anyMatch(binding -> binding.getLimit().equals(limit))) {
                return resolvePermit(limit, stack.permits.get(i), call);
            }
        }
        return HttpCall.of(call).findPermit(limit);
    }

    /**
     * Returns a method's permit for {@code limit}. If the method did not charge the bucket, returns the HTTP request's
     * permit, or {@link UnlimitedPermit} if the request did not charge the bucket either.
     */
    public static Permit resolvePermit(Limit limit, CallPermit permit, CallContext call) {
        Permit methodPermit = permit.findPermit(limit);
        return methodPermit != null
                ? methodPermit
                : requireNonNullElse(HttpCall.of(call).findPermit(limit), UnlimitedPermit.INSTANCE);
    }
}
