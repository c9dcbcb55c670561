-- The rate limiter's tables, for MySQL and MariaDB. Running it again changes nothing.

-- One row: the schema's version, and the state of ratelimit_policy.
CREATE TABLE IF NOT EXISTS ratelimit_head (
  id             INTEGER PRIMARY KEY,
  schema_version INTEGER NOT NULL,
  revision       BIGINT  NOT NULL,
  digest         BIGINT  NOT NULL
) ENGINE = InnoDB;

-- Every version of every policy, deletes included.
CREATE TABLE IF NOT EXISTS ratelimit_policy (
  revision   BIGINT PRIMARY KEY,
  id         VARCHAR(64) NOT NULL,
  kind       VARCHAR(16) NOT NULL,
  version    BIGINT      NOT NULL,
  body       TEXT        NOT NULL,
  is_current BOOLEAN     NOT NULL,
  INDEX ratelimit_policy_id (id, version)
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

-- Filled only under ratelimit.jdbc.refusal-history. Times are in UTC.
CREATE TABLE IF NOT EXISTS ratelimit_refusal (
  id         VARCHAR(36) PRIMARY KEY,
  refused_at DATETIME(6)   NOT NULL,
  limit_name VARCHAR(200)  NOT NULL,
  bucket_id  VARCHAR(32)   NOT NULL,
  endpoint   VARCHAR(1000) NOT NULL,
  calls      BIGINT        NOT NULL,
  shadow     BOOLEAN       NOT NULL,
  INDEX ratelimit_refusal_time (refused_at)
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

-- Filled only by the jdbc store. expires_at is in microseconds since the epoch; an index on it would slow every write.
CREATE TABLE IF NOT EXISTS ratelimit_bucket (
  id         VARBINARY(1500) PRIMARY KEY,
  state      BLOB   NOT NULL,
  expires_at BIGINT NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

INSERT IGNORE INTO ratelimit_head (id, schema_version, revision, digest) VALUES (1, 1, 0, 0);
