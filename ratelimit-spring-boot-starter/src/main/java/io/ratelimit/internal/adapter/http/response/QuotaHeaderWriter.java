package io.ratelimit.internal.adapter.http.response;

import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.plan.LimitBinding;
import io.ratelimit.internal.engine.plan.LimitResult;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.springframework.http.HttpStatus;

/**
 * Writes the quota headers of one response. The headers describe the rejecting limit, or otherwise the limit with the
 * lowest ratio of remaining permits, with soft limits last. A quota that the application or an upstream service wrote to the same headers is
 * included in the comparison. This class is not thread-safe.
 */
public final class QuotaHeaderWriter {
    private static final Pattern LEADING_NUMBER = Pattern.compile("^\\s*\\d{1,18}(\\.\\d+)?");

    private final QuotaHeaders headerFormat;

    /** A reference to a permit's result by index, because a refund may replace the result later. */
    private record ResultReference(CallPermit permit, int index) {
        LimitResult getResult() {
            return permit.getResults().get(index);
        }
    }

    /** The result of the most restrictive bucket of each limit. */
    private final Map<Limit, ResultReference> resultsByLimit = new LinkedHashMap<>(4);

    private Map<String, String> writtenHeaders = Map.of();
    private final Map<String, String> externalHeaders = new HashMap<>();
    private @Nullable String rejectingLimitName;

    public QuotaHeaderWriter(QuotaHeaders headerFormat) {
        this.headerFormat = headerFormat;
    }

    public void addPermit(CallPermit permit) {
        for (int i = 0; i < permit.getResults().size(); i++) {
            LimitResult result = permit.getResults().get(i);
            LimitBinding binding = result.request().binding();
            if (binding != null
                    && binding.isHeadersEnabled()
                    && result.isCounted()
                    && result.request().isEnforced()) {
                resultsByLimit.merge(
                        result.getKey().getLimit(),
                        new ResultReference(permit, i),
                        (existing, candidate) -> !result.isAllowed()
                                        || selectMoreRestrictive(existing.getResult(), result)
                                                .equals(result)
                                ? candidate
                                : existing);
            }
        }
    }

    public void setRejectingLimitName(@Nullable String limitName) {
        rejectingLimitName = limitName;
    }

    /**
     * Writes the quota headers to {@code responseHeaders}. Returns false if there is no quota to report.
     *
     * @param status the current status of the response
     */
    public boolean writeHeaders(ResponseHeaders responseHeaders, int status) {
        if (resultsByLimit.isEmpty()) {
            return false;
        }
        List<LimitResult> results = new ArrayList<>(resultsByLimit.size());
        resultsByLimit.values().forEach(reference -> results.add(reference.getResult()));
        LimitResult primaryResult = results.getFirst();
        for (LimitResult result : results) {
            primaryResult = selectMoreRestrictive(primaryResult, result);
        }
        Map<String, String> headerValues = headerFormat.buildHeaders(primaryResult, results);
        boolean unmodified = true;
        for (String headerName : headerFormat.getHeaderNames()) {
            unmodified &= recordExternalValues(headerName, responseHeaders.getValues(headerName));
        }
        if (!externalHeaders.isEmpty() && rejectingLimitName == null) {
            mergeExternalHeaders(headerValues, primaryResult, status == HttpStatus.TOO_MANY_REQUESTS.value());
        }
        if (rejectingLimitName != null
                && status == HttpStatus.TOO_MANY_REQUESTS.value()
                && !isRejectingResult(primaryResult)) {
            // The rejecting limit has headers=false. Omit X-RateLimit-*, which would describe another limit.
            headerValues.keySet().removeIf(headerName -> headerName.startsWith("X-"));
        }
        for (String headerName : headerFormat.getHeaderNames()) {
            if (!unmodified || !Objects.equals(headerValues.get(headerName), writtenHeaders.get(headerName))) {
                responseHeaders.set(headerName, headerValues.get(headerName));
            }
        }
        writtenHeaders = headerValues;
        return true;
    }

    private LimitResult selectMoreRestrictive(LimitResult first, LimitResult second) {
        if (isRejectingResult(first) != isRejectingResult(second)) {
            return isRejectingResult(first) ? first : second;
        }
        if (first.getQuota().isSoft() != second.getQuota().isSoft()) {
            return first.getQuota().isSoft() ? second : first;
        }
        int comparison = Double.compare(getRemainingRatio(second), getRemainingRatio(first));
        return comparison < 0 || (comparison == 0 && second.getRetryNanos() >= first.getRetryNanos()) ? second : first;
    }

    private boolean isRejectingResult(LimitResult result) {
        return !result.isAllowed() && result.getKey().getLimit().getName().equals(rejectingLimitName);
    }

    private static double getRemainingRatio(LimitResult result) {
        return (double) QuotaHeaders.getCappedRemaining(result)
                / Math.max(1, result.getQuota().limit());
    }

    /**
     * Records the values that other code wrote to {@code headerName}. Returns true if the header is unchanged since
     * this writer last set it.
     */
    private boolean recordExternalValues(String headerName, Collection<String> currentValues) {
        String writtenValue = writtenHeaders.get(headerName);
        if (currentValues.isEmpty()
                || (currentValues.size() == 1 && writtenValue != null && currentValues.contains(writtenValue))) {
            return writtenValue == null || !currentValues.isEmpty();
        }
        List<String> externalValues = new ArrayList<>(currentValues);
        externalValues.remove(writtenValue);
        externalHeaders.put(headerName, String.join(", ", externalValues));
        return false;
    }

    private void mergeExternalHeaders(
            Map<String, String> headerValues, LimitResult primaryResult, boolean rejectedExternally) {
        for (String listHeaderName : List.of(QuotaHeaders.POLICY, QuotaHeaders.STATE)) {
            if (externalHeaders.containsKey(listHeaderName)) {
                headerValues.put(
                        listHeaderName, externalHeaders.get(listHeaderName) + ", " + headerValues.get(listHeaderName));
            }
        }
        // An external value that equals this writer's value is not recorded, so primaryResult supplies the defaults.
        double externalRemainingRatio = parseExternalNumber(
                        QuotaHeaders.REMAINING, QuotaHeaders.getCappedRemaining(primaryResult))
                / Math.max(
                        1,
                        parseExternalNumber(
                                QuotaHeaders.LIMIT, primaryResult.getQuota().limit()));
        boolean hasExternalQuota =
                externalHeaders.containsKey(QuotaHeaders.REMAINING) || externalHeaders.containsKey(QuotaHeaders.LIMIT);
        if (hasExternalQuota && (rejectedExternally || externalRemainingRatio < getRemainingRatio(primaryResult))) {
            headerValues.remove(QuotaHeaders.RESET);
            externalHeaders.forEach((headerName, value) -> headerValues.merge(
                    headerName,
                    value,
                    (writtenValue, externalValue) -> headerName.startsWith("X-") ? value : writtenValue));
        }
    }

    private double parseExternalNumber(String headerName, long defaultValue) {
        Matcher matcher = LEADING_NUMBER.matcher(externalHeaders.getOrDefault(headerName, ""));
        return matcher.find() ? Double.parseDouble(matcher.group()) : defaultValue;
    }
}
