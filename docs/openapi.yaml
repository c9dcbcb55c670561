openapi: 3.1.0
info:
  title: Rate limit management API
  version: 0.3.0
  description: >-
    Creates, overrides and checks rate limits at run time. The API is disabled unless ratelimit.api.enabled is true.
    The application authenticates callers, and writes require the admin role.
    In a request, numbers may also be sent as strings, and enum values are case-insensitive.
  license: {name: MIT, identifier: MIT}
paths:
  /api/v1/rate-limits:
    get:
      operationId: listPolicies
      summary: List the policies, oldest first. A user without the admin role sees only the policies that apply to them.
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 100, default: 20}}
        - {name: resource, in: query, description: "The name of a limit, or a path pattern", schema: {type: string}}
        - {name: userId, in: query, schema: {type: string}}
        - {name: cursor, in: query, description: The nextCursor value of the previous page, schema: {type: string}}
      responses:
        '200': {$ref: '#/components/responses/Page'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Anonymous'}
        '429': {$ref: '#/components/responses/Limited'}
        '503': {$ref: '#/components/responses/Unavailable'}
    post:
      operationId: createPolicy
      summary: Override a declared limit, or create a new limit.
      parameters: [{$ref: '#/components/parameters/IdempotencyKey'}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/PolicyRequest'}}}
      responses:
        '201': {$ref: '#/components/responses/Policy'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Anonymous'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '429': {$ref: '#/components/responses/Limited'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /api/v1/rate-limits/{id}:
    parameters: [{$ref: '#/components/parameters/Id'}]
    get:
      operationId: getPolicy
      summary: Read a policy.
      responses:
        '200': {$ref: '#/components/responses/Policy'}
        '401': {$ref: '#/components/responses/Anonymous'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '429': {$ref: '#/components/responses/Limited'}
        '503': {$ref: '#/components/responses/Unavailable'}
    put:
      operationId: replacePolicy
      summary: Replace a policy.
      parameters: [{$ref: '#/components/parameters/IdempotencyKey'}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/PolicyRequest'}}}
      responses:
        '200': {$ref: '#/components/responses/Policy'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Anonymous'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '429': {$ref: '#/components/responses/Limited'}
        '503': {$ref: '#/components/responses/Unavailable'}
    delete:
      operationId: deletePolicy
      summary: Delete a policy.
      parameters: [{$ref: '#/components/parameters/IdempotencyKey'}]
      responses:
        '200': {$ref: '#/components/responses/Policy'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Anonymous'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '429': {$ref: '#/components/responses/Limited'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /api/v1/rate-limits/{id}/stats:
    parameters: [{$ref: '#/components/parameters/Id'}]
    get:
      operationId: getStats
      summary: Read the bucket of the policy's user, or the requester's bucket if the policy has no user.
      responses:
        '200': {$ref: '#/components/responses/Stats'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Anonymous'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '429': {$ref: '#/components/responses/Limited'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /api/v1/rate-limits/global:
    get:
      operationId: getGlobal
      summary: Read the global limit, which applies to each caller across all paths except this API and the actuator.
      responses:
        '200': {$ref: '#/components/responses/Global'}
        '401': {$ref: '#/components/responses/Anonymous'}
        '404': {$ref: '#/components/responses/NotFound'}
        '429': {$ref: '#/components/responses/Limited'}
        '503': {$ref: '#/components/responses/Unavailable'}
    put:
      operationId: putGlobal
      summary: Set the global limit.
      parameters: [{$ref: '#/components/parameters/IdempotencyKey'}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/GlobalRequest'}}}
      responses:
        '200': {$ref: '#/components/responses/Global'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Anonymous'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '429': {$ref: '#/components/responses/Limited'}
        '503': {$ref: '#/components/responses/Unavailable'}
    delete:
      operationId: deleteGlobal
      summary: Delete the run-time global limit. A global limit that is declared in configuration then applies again.
      parameters: [{$ref: '#/components/parameters/IdempotencyKey'}]
      responses:
        '200': {$ref: '#/components/responses/Global'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Anonymous'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '429': {$ref: '#/components/responses/Limited'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /api/v1/rate-limits/history:
    get:
      operationId: listChanges
      summary: List the latest run-time changes, newest first. Requires the admin role.
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 100, default: 20}}
        - {name: resource, in: query, description: "The name of a limit, or a path pattern", schema: {type: string}}
      responses:
        '200': {$ref: '#/components/responses/History'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Anonymous'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '429': {$ref: '#/components/responses/Limited'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /api/v1/rate-limits/history/{id}/undo:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    post:
      operationId: undoChange
      summary: Undo a change. Restores the policies that it replaced or deleted, and deletes the policies that it created.
      parameters: [{$ref: '#/components/parameters/IdempotencyKey'}]
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, properties: {reason: {$ref: '#/components/schemas/Reason'}}}}}
      responses:
        '200': {$ref: '#/components/responses/Policy'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Anonymous'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '429': {$ref: '#/components/responses/Limited'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /api/v1/rate-limits/check:
    post:
      operationId: check
      summary: Check whether a call would be allowed. Another user's userId, or consume, requires the admin or service role.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/CheckRequest'}}}
      responses:
        '200': {$ref: '#/components/responses/Verdict'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Anonymous'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '429': {$ref: '#/components/responses/Limited'}
        '503': {$ref: '#/components/responses/Unavailable'}
components:
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string, format: uuid}}
    IdempotencyKey:
      name: X-Idempotency-Key
      in: header
      description: If the same user repeats a write with the same key within 5 minutes, the write is applied only once, and the retry gets the original response.
      schema: {type: string, minLength: 1, maxLength: 200}
  responses:
    Policy:
      description: The policy
      content: {application/json: {schema: {$ref: '#/components/schemas/Policy'}}}
    Page:
      description: A page of policies
      content: {application/json: {schema: {$ref: '#/components/schemas/Page'}}}
    History:
      description: The latest changes
      content: {application/json: {schema: {$ref: '#/components/schemas/History'}}}
    Stats:
      description: The usage of the bucket
      content: {application/json: {schema: {$ref: '#/components/schemas/Stats'}}}
    Global:
      description: The global limit
      content: {application/json: {schema: {$ref: '#/components/schemas/Global'}}}
    Verdict:
      description: The result of the check
      content: {application/json: {schema: {$ref: '#/components/schemas/Verdict'}}}
    Invalid:
      description: The request is invalid. The response names the invalid field.
      content:
        application/json: {schema: {$ref: '#/components/schemas/Error'}}
        application/problem+json: {schema: {$ref: '#/components/schemas/Problem'}}
    Anonymous:
      description: The caller is not authenticated.
      content:
        application/json: {schema: {$ref: '#/components/schemas/Error'}}
        application/problem+json: {schema: {$ref: '#/components/schemas/Problem'}}
    Forbidden:
      description: The user does not have the required role.
      content:
        application/json: {schema: {$ref: '#/components/schemas/Error'}}
        application/problem+json: {schema: {$ref: '#/components/schemas/Problem'}}
    NotFound:
      description: The policy or limit does not exist.
      content:
        application/json: {schema: {$ref: '#/components/schemas/Error'}}
        application/problem+json: {schema: {$ref: '#/components/schemas/Problem'}}
    Conflict:
      description: A policy already exists for the same resource and scope, there are too many policies, or the idempotency key was used for a different request.
      content:
        application/json: {schema: {$ref: '#/components/schemas/Error'}}
        application/problem+json: {schema: {$ref: '#/components/schemas/Problem'}}
    TooLarge:
      description: The request body is longer than 16 KiB.
      content:
        application/json: {schema: {$ref: '#/components/schemas/Error'}}
        application/problem+json: {schema: {$ref: '#/components/schemas/Problem'}}
    Limited:
      description: The caller has exceeded the management API's own rate limit.
      headers: {Retry-After: {schema: {type: integer}}}
      content:
        application/json: {schema: {$ref: '#/components/schemas/Error'}}
        application/problem+json: {schema: {$ref: '#/components/schemas/Problem'}}
    Unavailable:
      description: The repository or the store is unreachable.
      headers: {Retry-After: {schema: {type: integer}}}
      content:
        application/json: {schema: {$ref: '#/components/schemas/Error'}}
        application/problem+json: {schema: {$ref: '#/components/schemas/Problem'}}
  schemas:
    Permits: {type: integer, format: int64, minimum: 0, maximum: 1000000000000000}
    WindowSeconds: {type: integer, minimum: 1, maximum: 315360000}
    Time: {type: string, format: date-time}
    BucketId: {type: string, pattern: '^[0-9a-fA-F]{32}$'}
    Action: {type: string, enum: [ALL, GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS, TRACE, QUERY]}
    Actions: {type: array, minItems: 1, items: {$ref: '#/components/schemas/Action'}}
    Algorithm: {type: string, enum: [TOKEN_BUCKET, FIXED_WINDOW, SLIDING_WINDOW, CONCURRENCY]}
    Mode: {type: string, enum: [ENFORCE, SOFT, SHADOW, 'OFF']}
    KeyType: {type: string, pattern: '^(caller|ip|header:[A-Za-z0-9_.-]{1,100})$'}
    Note: {type: string, description: 'In the response to a write, states that the write created a new limit, or that the memory repository keeps the change only until a restart.'}
    Reason: {type: string, maxLength: 200, description: The reason for the change. It is recorded in the history.}
    History:
      type: object
      additionalProperties: false
      required: [items]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Change'}}
    Change:
      type: object
      additionalProperties: false
      required: [id, at, by, resource, before, after, canUndo]
      properties:
        id: {type: string}
        at: {$ref: '#/components/schemas/Time'}
        by: {type: string}
        reason: {$ref: '#/components/schemas/Reason'}
        resource: {type: string}
        before: {type: array, items: {$ref: '#/components/schemas/Policy'}}
        after: {type: array, items: {$ref: '#/components/schemas/Policy'}}
        omitted: {type: integer, description: 'The number of additional policies that the change deleted and that an undo does not restore'}
        reset:
          type: object
          description: Present if the change is the reset of a bucket or the unlock of an account.
          additionalProperties: false
          required: [resource, bucketId, unlock]
          properties:
            resource: {type: string}
            bucketId: {$ref: '#/components/schemas/BucketId'}
            discarded: {type: integer, description: The number of permits that the bucket had in use}
            unlock: {type: boolean}
        canUndo: {type: boolean}
    PolicyRequest:
      type: object
      additionalProperties: false
      required: [resource, limit]
      description: windowSeconds is also required, unless the limit is a concurrency limit or has a calendar window.
      properties:
        resource: {type: string, maxLength: 200, description: "The name of an existing limit, the name of a new limit, or a path pattern"}
        userId: {type: [string, 'null'], maxLength: 200}
        bucketId: {$ref: '#/components/schemas/BucketId'}
        tier: {type: string}
        allTiers: {type: boolean, description: Whether a policy for all callers also applies to the tiers}
        limit: {$ref: '#/components/schemas/Permits'}
        windowSeconds: {$ref: '#/components/schemas/WindowSeconds'}
        actions: {$ref: '#/components/schemas/Actions'}
        algorithm: {$ref: '#/components/schemas/Algorithm'}
        keyType: {$ref: '#/components/schemas/KeyType'}
        burst: {$ref: '#/components/schemas/Permits'}
        mode: {$ref: '#/components/schemas/Mode'}
        ttl: {type: string, examples: [1h]}
        expiresAt: {$ref: '#/components/schemas/Time'}
        reason: {$ref: '#/components/schemas/Reason'}
        newLimit: {description: Ignored in a request}
        id: {description: Ignored in a request}
        createdAt: {description: Ignored in a request}
        updatedAt: {description: Ignored in a request}
        note: {description: Ignored in a request}
    Policy:
      type: object
      additionalProperties: false
      description: limit and windowSeconds are absent only if the policy is a partial override of a limit that does not exist in this application. A concurrency limit has no windowSeconds.
      required: [id, userId, resource, actions, createdAt, updatedAt]
      properties:
        id: {type: string, format: uuid}
        userId: {type: [string, 'null']}
        bucketId: {$ref: '#/components/schemas/BucketId'}
        tier: {type: string}
        allTiers: {type: boolean, description: Whether a policy for all callers also applies to the tiers}
        resource: {type: string}
        limit: {$ref: '#/components/schemas/Permits'}
        windowSeconds: {$ref: '#/components/schemas/WindowSeconds'}
        actions: {$ref: '#/components/schemas/Actions'}
        algorithm: {$ref: '#/components/schemas/Algorithm'}
        keyType: {$ref: '#/components/schemas/KeyType'}
        burst: {$ref: '#/components/schemas/Permits'}
        mode: {$ref: '#/components/schemas/Mode'}
        expiresAt: {$ref: '#/components/schemas/Time'}
        createdAt: {$ref: '#/components/schemas/Time'}
        updatedAt: {$ref: '#/components/schemas/Time'}
        note: {$ref: '#/components/schemas/Note'}
        newLimit: {type: boolean, description: 'In the response to a write, true if no limit with that name or pattern existed before'}
    Page:
      type: object
      additionalProperties: false
      required: [items, nextCursor]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Policy'}}
        nextCursor: {type: [string, 'null']}
    Stats:
      type: object
      additionalProperties: false
      required: [windowStart, windowEnd, requestsInWindow, tokensRemaining, resetTime]
      properties:
        windowStart: {$ref: '#/components/schemas/Time'}
        windowEnd: {$ref: '#/components/schemas/Time'}
        requestsInWindow: {$ref: '#/components/schemas/Permits'}
        tokensRemaining: {$ref: '#/components/schemas/Permits'}
        local: {type: boolean, description: 'Present if the store did not respond, so the values come from this instance only.'}
        resetTime: {$ref: '#/components/schemas/Time'}
    GlobalRequest:
      type: object
      additionalProperties: false
      required: [limit, windowSeconds]
      properties:
        limit: {$ref: '#/components/schemas/Permits'}
        windowSeconds: {$ref: '#/components/schemas/WindowSeconds'}
        actions: {$ref: '#/components/schemas/Actions'}
        allTiers: {type: boolean, description: Whether the global limit also applies to the tiers}
        reason: {$ref: '#/components/schemas/Reason'}
        createdAt: {description: Ignored in a request}
        updatedAt: {description: Ignored in a request}
        note: {description: Ignored in a request}
    Global:
      type: object
      additionalProperties: false
      required: [limit, windowSeconds, actions, createdAt, updatedAt]
      properties:
        limit: {$ref: '#/components/schemas/Permits'}
        windowSeconds: {$ref: '#/components/schemas/WindowSeconds'}
        actions: {$ref: '#/components/schemas/Actions'}
        createdAt: {$ref: '#/components/schemas/Time'}
        updatedAt: {$ref: '#/components/schemas/Time'}
        note: {$ref: '#/components/schemas/Note'}
    CheckRequest:
      type: object
      additionalProperties: false
      required: [resource]
      properties:
        resource: {type: string, maxLength: 2000, description: "The name of a limit, or a request path"}
        userId: {type: [string, 'null'], maxLength: 200}
        action: {$ref: '#/components/schemas/Action'}
        consume: {type: boolean, default: false}
        tier: {type: string, description: "The tier to use, for when the limit's own tier expression cannot determine it"}
    Verdict:
      type: object
      additionalProperties: false
      description: remaining, resetTime and limit are null if no limit is enforced.
      required: [allowed, remaining, resetTime, limit]
      properties:
        allowed: {type: boolean}
        remaining: {type: [integer, 'null'], format: int64}
        resetTime: {type: [string, 'null'], format: date-time}
        limit: {type: [integer, 'null'], format: int64}
        local: {type: boolean, description: 'Present if the store did not respond, so the values come from this instance only.'}
    Code:
      type: string
      enum: [INVALID_REQUEST, UNAUTHORIZED, FORBIDDEN, NOT_FOUND, CONFLICT, CONTENT_TOO_LARGE, RATE_LIMIT_EXCEEDED,
             RATE_LIMIT_UNAVAILABLE, REPOSITORY_UNAVAILABLE, INTERNAL_ERROR]
    Details:
      type: object
      properties:
        field: {type: string}
        resource: {type: string}
        limit: {$ref: '#/components/schemas/Permits'}
        remaining: {$ref: '#/components/schemas/Permits'}
        resetTime: {$ref: '#/components/schemas/Time'}
        bucketId: {$ref: '#/components/schemas/BucketId'}
    Error:
      type: object
      additionalProperties: false
      required: [error]
      properties:
        error:
          type: object
          additionalProperties: false
          required: [code, message, details, timestamp, requestId]
          properties:
            code: {$ref: '#/components/schemas/Code'}
            message: {type: string}
            details: {$ref: '#/components/schemas/Details'}
            timestamp: {$ref: '#/components/schemas/Time'}
            requestId: {type: string}
    Problem:
      description: The RFC 9457 error body, which is used if ratelimit.error-format is problem.
      allOf: [{$ref: '#/components/schemas/Details'}]
      required: [type, title, status, detail, code, timestamp, requestId]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
        instance: {type: string}
        code: {$ref: '#/components/schemas/Code'}
        timestamp: {$ref: '#/components/schemas/Time'}
        requestId: {type: string}
