package io.ratelimit.internal.admin.rest;

/**
 * The roles or authorities that the management API requires.
 *
 * @param adminRole the role that may write
 * @param serviceRole the role that may check and consume other users' quotas
 */
public record Roles(String adminRole, String serviceRole) {}
