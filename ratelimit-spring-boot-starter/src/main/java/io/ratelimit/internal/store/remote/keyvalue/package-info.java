/** Lets the instances exchange small values and member lists through the shared store. */
@NullMarked
package io.ratelimit.internal.store.remote.keyvalue;

import org.jspecify.annotations.NullMarked;
