package io.ratelimit.internal.store;

import io.ratelimit.annotation.Algorithm;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Runs a test once for each algorithm that has a window. */
@Retention(RetentionPolicy.RUNTIME)
@ParameterizedTest
@EnumSource(
        value = Algorithm.class,
        names = {"DEFAULT", "CONCURRENCY", "ADAPTIVE"},
        mode = EnumSource.Mode.EXCLUDE)
public @interface EveryAlgorithm {}
