-- The rate limiter's tables, for PostgreSQL and H2. Running it again changes nothing.

-- One row: the schema's version, and the state of ratelimit_policy.
CREATE TABLE IF NOT EXISTS ratelimit_head (
  id             INTEGER PRIMARY KEY,
  schema_version INTEGER NOT NULL,
  revision       BIGINT  NOT NULL,
  digest         BIGINT  NOT NULL
);

-- Every version of every policy, deletes included.
CREATE TABLE IF NOT EXISTS ratelimit_policy (
  revision   BIGINT PRIMARY KEY,
  id         VARCHAR(64)   NOT NULL,
  kind       VARCHAR(16)   NOT NULL,
  version    BIGINT        NOT NULL,
  body       VARCHAR(8000) NOT NULL,
  is_current BOOLEAN       NOT NULL
);
CREATE INDEX IF NOT EXISTS ratelimit_policy_id ON ratelimit_policy (id, version);

-- Filled only under ratelimit.jdbc.refusal-history.
CREATE TABLE IF NOT EXISTS ratelimit_refusal (
  id         VARCHAR(36) PRIMARY KEY,
  refused_at TIMESTAMP WITH TIME ZONE NOT NULL,
  limit_name VARCHAR(200)  NOT NULL,
  bucket_id  VARCHAR(32)   NOT NULL,
  endpoint   VARCHAR(1000) NOT NULL,
  calls      BIGINT        NOT NULL,
  shadow     BOOLEAN       NOT NULL
);
CREATE INDEX IF NOT EXISTS ratelimit_refusal_time ON ratelimit_refusal (refused_at);

-- Filled only by the jdbc store. expires_at is in microseconds since the epoch; an index on it would slow every write.
CREATE TABLE IF NOT EXISTS ratelimit_bucket (
  id         BYTEA PRIMARY KEY,
  state      BYTEA  NOT NULL,
  expires_at BIGINT NOT NULL
);

INSERT INTO ratelimit_head (id, schema_version, revision, digest)
SELECT 1, 1, 0, 0 WHERE NOT EXISTS (SELECT 1 FROM ratelimit_head);
