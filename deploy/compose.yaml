# export POSTGRES_PASSWORD=$(openssl rand -hex 16) MINIO_PASSWORD=$(openssl rand -hex 16)
# docker compose up --detach
# docker compose exec paxcast paxcast token create ops --role admin
name: paxcast

services:
  paxcast:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      target: slim
    command: [serve]
    environment:
      PAXCAST_DATABASE_URL: postgres://paxcast:${POSTGRES_PASSWORD:?choose one}@postgres/paxcast
      PAXCAST_STORE_URL: s3://paxcast
      AWS_ENDPOINT: http://minio:9000
      AWS_ACCESS_KEY_ID: paxcast
      AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?choose one}
    ports: ["127.0.0.1:8470:8470"]
    volumes: ["paxcast:/data"]
    stop_grace_period: 30s
    restart: unless-stopped
    depends_on:
      postgres: { condition: service_healthy }
      minio: { condition: service_started }

  postgres:
    image: postgres:17
    command: [postgres, -c, max_wal_size=4GB, -c, work_mem=32MB]
    environment:
      POSTGRES_USER: paxcast
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one}
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256mb
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, localhost, --username, paxcast]
      interval: 2s
      retries: 30

  minio:
    image: ${MINIO_IMAGE:-minio/minio}
    # A folder is a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/paxcast && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: paxcast
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:?choose one}
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    volumes: ["minio:/data"]
    restart: unless-stopped

volumes:
  paxcast:
  postgres:
  minio:
