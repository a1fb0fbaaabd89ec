# The full stack. docs/deploy.md is the guide, and lists the settings that a .env file beside this one can hold.
name: ratoon

x-confined: &confined
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-store: &store
  <<: *confined
  # Ratoon's group, which may read the keys and write the objects.
  group_add: ["10001"]
  networks: [stores]
  depends_on:
    secrets: {condition: service_completed_successfully}

x-environment: &environment
  RATOON_SECRETS_DIR: /keys
  RATOON_DATABASE_URL: postgresql://ratoon@postgres:5432/ratoon
  RATOON_BROKER_URL: redis://valkey:6379/0
  RATOON_S3_URL: ${RATOON_S3_URL:-http://s3:8333/ratoon}
  RATOON_S3_ACCESS_KEY: ${RATOON_S3_ACCESS_KEY:-}
  RATOON_S3_SECRET_KEY: ${RATOON_S3_SECRET_KEY:-}
  RATOON_S3_REGION: ${RATOON_S3_REGION:-}
  RATOON_PUBLIC_URL: ${RATOON_PUBLIC_URL:-http://127.0.0.1:${RATOON_PORT:-8000}}
  RATOON_THREADS: ${RATOON_THREADS:-}
  RATOON_TRAINING_PROCESSES: ${RATOON_TRAINING_PROCESSES:-}
  RATOON_S3_PUBLIC_URL: ${RATOON_S3_PUBLIC_URL:-}
  RATOON_WEBHOOK_URL: ${RATOON_WEBHOOK_URL:-}
  RATOON_WEBHOOK_SECRET: ${RATOON_WEBHOOK_SECRET:-}
  # Only this server and its proxy can reach the gateway, so the last address that they pass on is the caller's.
  FORWARDED_ALLOW_IPS: "*,${RATOON_OUTER_PROXIES:-}"

x-ratoon: &ratoon
  <<: *confined
  build: {context: ., dockerfile: deploy/Dockerfile, target: gateway}
  environment: *environment
  volumes: ["keys:/keys:ro"]
  networks: [default, stores]
  depends_on:
    migrate: {condition: service_completed_successfully}
    valkey: {condition: service_healthy}

x-probe: &probe
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 2m

# For processes that have no port to ask. With nothing to migrate, this only reaches the database and the bucket.
x-reaches-stores: &reaches-stores
  <<: *probe
  test: [CMD, ratoon, migrate]
  interval: 1m
  timeout: 30s

services:
  secrets:
    <<: *confined
    build: {context: ., dockerfile: deploy/Dockerfile, target: gateway}
    entrypoint: [sh, -ec]
    # SeaweedFS answers before it has synced a write. With this flag, which new files inherit, the kernel syncs each.
    command:
      - |
        chattr +S /data || echo "warning: on this file system, a power cut can lose the last photos" >&2
        exec ratoon stack secrets /keys
    volumes: ["keys:/keys", "objects:/data"]
    network_mode: none
    restart: "no"

  postgres:
    <<: *store
    image: postgres:17.11-bookworm
    user: postgres
    environment:
      POSTGRES_USER: ratoon
      POSTGRES_DB: ratoon
      POSTGRES_PASSWORD_FILE: /keys/ratoon_database_password
    volumes: ["keys:/keys:ro", "database:/var/lib/postgresql/data"]
    shm_size: 256mb
    stop_grace_period: 1m
    healthcheck:
      <<: *probe
      # Over TCP, because the server that sets up a new database answers on its socket and then stops.
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, ratoon]

  valkey:
    <<: *store
    image: valkey/valkey:9.1.0-alpine
    user: valkey
    entrypoint: [sh, -ec]
    # Nothing is saved: a message is only a wake-up, and the sweep makes up for a lost one.
    command:
      - |
        password=$$(cat /keys/ratoon_broker_password)
        exec valkey-server --bind 0.0.0.0 --port 6379 --save "" --requirepass "$$password"
    volumes: ["keys:/keys:ro"]
    tmpfs: [/data]
    healthcheck:
      <<: *probe
      test:
        - CMD-SHELL
        - REDISCLI_AUTH=$$(cat /keys/ratoon_broker_password) valkey-cli -p 6379 ping | grep -q PONG

  s3:
    <<: *store
    image: chrislusf/seaweedfs:4.46
    user: seaweed
    entrypoint: [sh, -ec]
    # Only the S3 port checks keys, so the master, volume server and filer stay on the container's loopback.
    # A deleted object stays in its volume's file until that is compacted, which the master considers every 15 minutes.
    # With this threshold, one erased photo in a full volume is enough.
    command:
      - |
        AWS_ACCESS_KEY_ID=$$(cat /keys/ratoon_s3_access_key)
        AWS_SECRET_ACCESS_KEY=$$(cat /keys/ratoon_s3_secret_key)
        export AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
        exec weed -logtostderr=true server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 \
          -master.peers=none -master.telemetry=false -master.volumeSizeLimitMB=256 \
          -master.garbageThreshold=0.0000001 \
          -volume.max=0 -volume.preStopSeconds=0 \
          -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0 -s3.port=8333
    # With nocopy the volume stays Ratoon's, whose `secrets` could not otherwise set its flag.
    volumes: ["keys:/keys:ro", "objects:/data:nocopy"]
    stop_grace_period: 1m
    healthcheck:
      <<: *probe
      test: [CMD, curl, -fsS, "http://127.0.0.1:8333/healthz"]

  migrate:
    <<: *ratoon
    command: [ratoon, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}

  gateway:
    <<: *ratoon
    command: [ratoon, gateway, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:${RATOON_PORT:-8000}:8000"]
    stop_grace_period: 20s
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8000/readyz', trust_env=False).raise_for_status()"]

  worker:
    <<: *ratoon
    build: {context: ., dockerfile: deploy/Dockerfile, target: worker}
    # The TFLite converter has no Linux build for Arm.
    platform: linux/amd64
    command: [ratoon, worker, --no-sweep]
    environment: &signing
      <<: *environment
      RATOON_KEYS_DIR: /signing
    volumes: ["keys:/keys:ro", "signing:/signing", "weights:/weights"]
    stop_grace_period: 30s
    healthcheck: *reaches-stores

  sweep:
    <<: *ratoon
    command: [ratoon, sweep]
    environment: *signing
    volumes: ["keys:/keys:ro", "signing:/signing"]
    healthcheck: *reaches-stores

  fleet:
    <<: *ratoon
    command: [ratoon, stack, seed, "http://gateway:8000"]
    environment:
      <<: *environment
      RATOON_DEMO: ${RATOON_DEMO:-on}
      RATOON_DEMO_SETTINGS: ${RATOON_DEMO_SETTINGS:-}
    restart: "no"
    depends_on:
      gateway: {condition: service_healthy}
      worker: {condition: service_started}
      sweep: {condition: service_started}

  caddy:
    <<: *confined
    profiles: [https]
    image: caddy:2.11.4-alpine
    user: "10002:10002"
    # The binary carries this capability, and the kernel refuses to start it where it cannot be had.
    cap_add: [NET_BIND_SERVICE]
    entrypoint: [sh, -ec]
    command:
      - |
        case "$$RATOON_PUBLIC_URL" in
          https://?*) export RATOON_PUBLIC_URL="$${RATOON_PUBLIC_URL%/}" ;;
          *) echo "set RATOON_PUBLIC_URL in .env to https://YOUR.DOMAIN" >&2; exit 1 ;;
        esac
        exec caddy run --config /etc/caddy/Caddyfile
    environment:
      RATOON_PUBLIC_URL: ${RATOON_PUBLIC_URL:-}
    ports: ["80:8080", "443:8443"]
    volumes: ["./deploy/Caddyfile:/etc/caddy/Caddyfile:ro", "certificates:/data"]
    depends_on:
      gateway: {condition: service_healthy}
    healthcheck:
      <<: *probe
      test: [CMD, curl, -fsS, -o, /dev/null, "http://localhost:2019/config/"]

networks:
  # The stores can reach nothing outside, and only Ratoon's own services can reach them.
  stores: {internal: true}

volumes:
  keys:
  signing:
  database:
  objects:
  weights:
  certificates:
