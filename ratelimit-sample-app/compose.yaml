# A Redis for the sample's redis profile. It has no password, so it listens on loopback only.
services:
  redis:
    image: redis:7
    ports:
      - "127.0.0.1:6379:6379"
