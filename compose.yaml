# Not built or run in CI. See docs/operations.md.
name: trading-guardrails

x-server: &server
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  volumes: [data:/data, backups:/backups]
  environment:
    DATABASE_URL: postgres://guardrails:${SERVER_PASSWORD:?set it to a random hex string}@postgres/guardrails
    REDIS_URL: redis://:${REDIS_PASSWORD:?set it to a random hex string}@redis
    GUARDRAILS_PUBLIC_URL: ${GUARDRAILS_PUBLIC_URL:-}
    GUARDRAILS_METRICS_TOKEN: ${GUARDRAILS_METRICS_TOKEN:-}
    GUARDRAILS_CHECKPOINT_COPY: ${GUARDRAILS_CHECKPOINT_COPY:-}
    GUARDRAILS_API_RATE: ${GUARDRAILS_API_RATE:-}
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_started }

services:
  web:
    <<: *server
    command: [web, --host, 0.0.0.0]
    # For a TLS proxy, or agents, on this machine.
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

  worker:
    <<: *server
    command: [worker]

  beat:
    <<: *server
    command: [beat]

  # The only one of ours that has the owner's password.
  migrate:
    <<: *server
    restart: "no"
    entrypoint: [sh, -c]
    command: ["trading-guardrails migrate && trading-guardrails grant_role guardrails"]
    environment:
      DATABASE_URL: postgres://postgres:${OWNER_PASSWORD:?set it to a random hex string}@postgres/guardrails
    depends_on:
      postgres: { condition: service_healthy }

  postgres:
    image: postgres:17
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    volumes: [postgres:/var/lib/postgresql/data]
    environment:
      POSTGRES_DB: guardrails
      POSTGRES_PASSWORD: ${OWNER_PASSWORD:?}
      SERVER_PASSWORD: ${SERVER_PASSWORD:?}
    configs:
      - { source: server_role, target: /docker-entrypoint-initdb.d/server_role.sql }
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]
      interval: 2s
      retries: 30

  # It holds only reminders and request counts, so nothing is saved.
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?}"]

configs:
  server_role:
    content: |
      \getenv password SERVER_PASSWORD
      CREATE ROLE guardrails LOGIN PASSWORD :'password';

volumes:
  data:
  backups:
  postgres:
