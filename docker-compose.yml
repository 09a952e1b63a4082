# `docker compose up` serves daedalus at localhost:8000. See docs/docker.md.

x-build: &build
  context: .
  args:
    MICROMAMBA_IMAGE: ${DAEDALUS_MICROMAMBA_IMAGE:-mambaorg/micromamba:2-debian12-slim}
    PACKAGES: ${DAEDALUS_SANDBOX_PACKAGES:-}
    TASK_PACKAGES: ${DAEDALUS_TASK_PACKAGES:-}

x-confined: &confined
  pull_policy: build # always from this checkout, as the worker refuses a sandbox image of another version
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-lasting: &lasting
  restart: unless-stopped
  logging:
    driver: json-file
    options: { max-size: 10m, max-file: "5" }

x-settings: &settings
  DAEDALUS_DATABASE_URL: postgresql://daedalus@postgres/daedalus
  DAEDALUS_BROKER_URL: redis://redis:6379/0
  PGPASSFILE: /secrets/pgpass
  # Passed on from your environment or .env, if set there.
  DAEDALUS_BEDS:
  DAEDALUS_RATE_LIMIT:
  DAEDALUS_DAILY_QUOTA:
  DAEDALUS_OWNER_QUEUE:
  DAEDALUS_QUEUE_LIMIT:
  DAEDALUS_OWNER_STORAGE_MIB:
  DAEDALUS_ATTEMPTS:
  DAEDALUS_LEASE_SECONDS:
  DAEDALUS_JOB_SECONDS:
  DAEDALUS_TRAINERS:
  DAEDALUS_SANDBOX_RUNTIME:
  DAEDALUS_SANDBOX_PACKAGES:

services:
  api:
    <<: [*confined, *lasting]
    build: { <<: *build, target: service }
    command: [daedalus, serve, --host, 0.0.0.0, --port, "8000"]
    init: true
    environment:
      <<: *settings
      DAEDALUS_PUBLISHED_ON_LOOPBACK: "true" # needs no tokens; remove this if you publish the port more widely
      NUMBA_CACHE_DIR: /tmp/numba
      FORWARDED_ALLOW_IPS:
    ports: ["127.0.0.1:${DAEDALUS_PORT:-8000}:8000"]
    networks: [front, back]
    volumes: ["secrets:/secrets:ro"]
    tmpfs: ["/tmp:size=1g"] # uploads wait here for their turn
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      timeout: 10s
      start_period: 60s

  worker:
    <<: [*confined, *lasting]
    build: { <<: *build, target: service }
    command: [daedalus, worker, --sandbox, docker]
    init: true
    # The socket's owner and group differ from host to host, and whoever can use it is root there in any case.
    user: root
    cap_add: [DAC_OVERRIDE]
    environment:
      <<: *settings
      PYTHONWARNINGS: "ignore:You're running the worker with superuser" # Celery's; see above
      DAEDALUS_SANDBOX_IMAGE: &sandbox-image ${DAEDALUS_SANDBOX_IMAGE:-daedalus-sandbox}
    networks: [back]
    volumes:
      - ${DAEDALUS_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - data:/data
      - secrets:/secrets:ro
    tmpfs: ["/tmp:size=256m"]
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
      sandbox: { condition: service_completed_successfully }
    healthcheck:
      test: [CMD, daedalus, worker, --health]
      interval: 30s
      timeout: 30s
      start_period: 60s

  # Here only so that its image is built. The worker starts the real sandboxes.
  sandbox:
    <<: *confined
    build: { <<: *build, target: sandbox }
    image: *sandbox-image
    command: ["true"]
    network_mode: none

  # Any user of the host can reach a container's address, so the database gets a random password on the first start.
  password:
    <<: *confined
    build: { <<: *build, target: service }
    command:
      - sh
      - -ec
      - |
        [ -s /secrets/password ] || python -c 'import secrets; print(secrets.token_hex())' >/secrets/password
        umask 077
        echo "postgres:*:*:daedalus:$$(cat /secrets/password)" >/secrets/pgpass
    network_mode: none
    volumes: ["secrets:/secrets"]

  postgres:
    <<: *lasting
    image: ${DAEDALUS_POSTGRES_IMAGE:-postgres:17}
    environment:
      PGDATA: /var/lib/postgresql/data # from version 18 on, the image's default lies outside this volume
      POSTGRES_USER: daedalus
      POSTGRES_PASSWORD_FILE: /secrets/password
    networks: [back]
    volumes: ["database:/var/lib/postgresql/data", "secrets:/secrets:ro"]
    depends_on:
      password: { condition: service_completed_successfully }
    healthcheck:
      # By TCP, since the server that sets up a new database listens on a Unix socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, daedalus]
      interval: 5s
      start_period: 60s

  # Its messages only wake the workers, so it keeps nothing and guards nothing.
  redis:
    <<: *lasting
    image: ${DAEDALUS_REDIS_IMAGE:-redis:8}
    command: [redis-server, --save, "", --protected-mode, "no", --maxmemory, 64mb]
    networks: [back]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

networks:
  front:
  back:
    internal: true

volumes:
  data: # the beds' caches, which can be made again
  database: # submissions, verdicts and tokens: the one to back up
  secrets:
