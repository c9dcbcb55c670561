-- The first release's tables and rows. Never regenerate this file.
CREATE TABLE IF NOT EXISTS ratelimit_head (
  id             INTEGER PRIMARY KEY,
  schema_version INTEGER NOT NULL,
  revision       BIGINT  NOT NULL,
  digest         BIGINT  NOT NULL
);

CREATE TABLE IF NOT EXISTS ratelimit_policy (
  revision   BIGINT PRIMARY KEY,
  id         VARCHAR(64)   NOT NULL,
  kind       VARCHAR(16)   NOT NULL,
  version    BIGINT        NOT NULL,
  body       VARCHAR(8000) NOT NULL,
  is_current BOOLEAN       NOT NULL
);
CREATE INDEX IF NOT EXISTS ratelimit_policy_id ON ratelimit_policy (id, version);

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

INSERT INTO ratelimit_head VALUES (1, 1, 7, 6086622010016040939);
INSERT INTO ratelimit_policy VALUES (1, '01a2ce8b-d400-7649-ba8c-6ea2619e654d', 'POLICY', 1798761600000, '{"id":"01a2ce8b-d400-7649-ba8c-6ea2619e654d","resource":"api","limit":5,"actions":["ALL"],"createdAt":"2027-01-01T00:00:00Z","updatedAt":"2027-01-01T00:00:00Z","updatedBy":"admin","limitName":"api"}', true);
INSERT INTO ratelimit_policy VALUES (2, '01a2ce8b-d400-74a7-be5d-4288b19e0d50', 'POLICY', 1798761600000, '{"id":"01a2ce8b-d400-74a7-be5d-4288b19e0d50","userId":"alice","resource":"api","limit":7,"window":"1d","actions":["ALL"],"createdAt":"2027-01-01T00:00:00Z","updatedAt":"2027-01-01T00:00:00Z","updatedBy":"admin","limitName":"api","userKey":"user:alice"}', true);
INSERT INTO ratelimit_policy VALUES (3, '01a2ce8b-d400-7324-9d87-6aff16f314a6', 'POLICY', 1798761600000, '{"id":"01a2ce8b-d400-7324-9d87-6aff16f314a6","bucketId":"ed6b13c0f7b8915415f87902d84ca479","resource":"api","limit":9,"window":"1d","burst":12,"actions":["ALL"],"expiresAt":"2027-01-02T00:00:00Z","createdAt":"2027-01-01T00:00:00Z","updatedAt":"2027-01-01T00:00:00Z","updatedBy":"admin","limitName":"api"}', true);
INSERT INTO ratelimit_policy VALUES (4, '01a2ce8b-d400-74f9-825b-3f5997fa399b', 'POLICY', 1798761600000, '{"id":"01a2ce8b-d400-74f9-825b-3f5997fa399b","resource":"exports","limit":3,"window":"1d","actions":["ALL"],"algorithm":"SLIDING_WINDOW","keyType":"header:x-api-key","createdAt":"2027-01-01T00:00:00Z","updatedAt":"2027-01-01T00:00:00Z","updatedBy":"admin","limitName":"exports"}', true);
INSERT INTO ratelimit_policy VALUES (5, 'key', 'RECEIPT', 1798761600000, '{"id":"01a2ce8b-d400-74f9-825b-3f5997fa399b","resource":"exports","limit":3,"window":"1d","actions":["ALL"],"algorithm":"SLIDING_WINDOW","keyType":"header:x-api-key","createdAt":"2027-01-01T00:00:00Z","updatedAt":"2027-01-01T00:00:00Z","updatedBy":"admin","limitName":"exports","request":"request"}', true);
INSERT INTO ratelimit_policy VALUES (6, '01a2ce8b-d400-7ecf-bf4e-2f0976255f81', 'POLICY', 1798761600000, '{"id":"01a2ce8b-d400-7ecf-bf4e-2f0976255f81","resource":"imports","limit":1,"window":"1d","actions":["ALL"],"algorithm":"TOKEN_BUCKET","keyType":"caller","createdAt":"2027-01-01T00:00:00Z","updatedAt":"2027-01-01T00:00:00Z","updatedBy":"admin","limitName":"imports"}', false);
INSERT INTO ratelimit_policy VALUES (7, '01a2ce8b-d400-7ecf-bf4e-2f0976255f81', 'DELETED', 1798761600001, '{"id":"01a2ce8b-d400-7ecf-bf4e-2f0976255f81","resource":"imports","limit":1,"window":"1d","actions":["ALL"],"algorithm":"TOKEN_BUCKET","keyType":"caller","createdAt":"2027-01-01T00:00:00Z","updatedAt":"2027-01-01T00:00:00Z","updatedBy":"admin","limitName":"imports","deletedBy":"admin"}', true);
