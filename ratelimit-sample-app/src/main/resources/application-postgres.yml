# All instances with this profile share their buckets and policies in PostgreSQL, where both persist across restarts.
ratelimit:
  store: jdbc

spring:
  datasource:
    url: jdbc:postgresql://127.0.0.1:5432/postgres
    username: postgres # Set the password in the environment variable SPRING_DATASOURCE_PASSWORD.
