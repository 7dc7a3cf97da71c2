# A farm on one machine: `docker compose up`. See docs/operations.md.
name: cukiln

x-cukiln: &cukiln
  image: ${FARM_IMAGE:-cukiln-farm}
  pull_policy: never
  init: true
  restart: unless-stopped
  security_opt: [no-new-privileges]
  env_file:
    - path: .env
      required: false
  logging: &logging
    driver: json-file
    options: {max-size: 20m, max-file: "5"}

x-settings: &settings
  CUKILN_CACHE: /cache
  CUKILN_STORE_URL: ${FARM_STORE_URL:-file:///blobs}
  CUKILN_LOG_FORMAT: json

x-worker-settings: &worker-settings
  <<: *settings
  CUKILN_EXECUTOR: docker
  CUKILN_HOME: ${FARM_WORK_FOLDER:-/var/lib/cukiln-workers}

# No `hostname` or `container_name`: a worker is named for its container's id.
x-worker: &worker
  <<: *cukiln
  command: [cukiln, worker]
  environment: *worker-settings
  volumes:
    - secrets:/secrets:ro
    - blobs:/blobs
    - worker-cache:/cache
    # Whoever holds this socket is root on the machine: see docs/security.md.
    - ${FARM_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    # The engine mounts workspaces by their paths, so both sides must spell them alike.
    - ${FARM_WORK_FOLDER:-/var/lib/cukiln-workers}:${FARM_WORK_FOLDER:-/var/lib/cukiln-workers}
  depends_on:
    api: {condition: service_healthy}
  # Time for the running commands to end after SIGTERM.
  stop_grace_period: 10m
  healthcheck:
    test: [CMD, sh, /opt/entrypoint.sh, python, -m, cukiln_worker.health]
    interval: 60s
    timeout: 30s
    start_period: 60s

services:
  secrets:
    image: ${FARM_IMAGE:-cukiln-farm}
    pull_policy: build
    build:
      context: .
      dockerfile: docker/Dockerfile
      args:
        BASE_IMAGE: ${FARM_BASE_IMAGE:-debian:12-slim}
    entrypoint: [sh, /opt/make-secrets.sh]
    network_mode: none
    volumes:
      - secrets:/secrets

  postgres:
    image: ${FARM_POSTGRES_IMAGE:-postgres:17}
    command: [postgres, -c, max_connections=500]
    restart: unless-stopped
    logging: *logging
    environment:
      # From 18 on the image has another default, and refuses this mount unless it is named.
      PGDATA: /var/lib/postgresql/data
      POSTGRES_USER: cukiln
      POSTGRES_INITDB_ARGS: --locale=C --encoding=UTF8
      POSTGRES_PASSWORD_FILE: /secrets/postgres
    volumes:
      - secrets:/secrets:ro
      - database:/var/lib/postgresql/data
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      # Over TCP, since the server that sets a new database up answers on the socket.
      test: [CMD, pg_isready, -q, -h, 127.0.0.1, -U, cukiln]
      interval: 5s
      start_period: 2m

  redis:
    image: ${FARM_REDIS_IMAGE:-redis:7}
    command: [redis-server, /secrets/redis.conf]
    restart: unless-stopped
    logging: *logging
    volumes:
      - secrets:/secrets:ro
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      test:
        - CMD-SHELL
        - REDISCLI_AUTH=$$(sed -n 's/^requirepass //p' /secrets/redis.conf) redis-cli ping | grep -q PONG
      interval: 5s
      start_period: 1m

  api:
    <<: *cukiln
    # It migrates the database before it answers.
    command: [cukiln, serve, --host, 0.0.0.0, --port, "8750", --no-worker]
    cap_drop: [ALL]
    environment:
      <<: *settings
      CUKILN_HOME: /data
      CUKILN_CACHE: /data/cache
    ports:
      - ${FARM_LISTEN:-127.0.0.1:8750}:8750
    volumes:
      - secrets:/secrets:ro
      - blobs:/blobs
      - api:/data
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection("127.0.0.1", 8750); c.request("GET", "/readyz"); exit(c.getresponse().status != 200)
      interval: 10s
      timeout: 10s
      start_period: 5m

  worker:
    <<: *worker
    deploy:
      replicas: ${FARM_WORKERS:-1}

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    environment:
      <<: *worker-settings
      CUKILN_GPU_ONLY: "true"
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

volumes:
  api:
  blobs:
  database:
  secrets:
  worker-cache:
