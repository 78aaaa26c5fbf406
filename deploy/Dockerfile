# From the repository's root:
#   docker build -f deploy/Dockerfile --target slim -t paxcast:slim .
#   docker build -f deploy/Dockerfile --target torch -t paxcast:torch .

FROM rust:1.95-bookworm AS source
WORKDIR /src
COPY . .

FROM source AS build-slim
RUN cargo build --release --locked --package paxcast --features kafka

FROM source AS build-torch
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
RUN python3 -m venv /venv && /venv/bin/pip install --no-cache-dir -r scripts/requirements/torch.txt
# The program looks for libtorch where it was built, and libtorch for CUDA's libraries beside itself.
RUN mv /venv/lib/python3*/site-packages /opt/packages
RUN LIBTORCH=/opt/packages/torch cargo build --release --locked --package paxcast --features torch,kafka

FROM debian:bookworm-slim AS base
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libssl3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /data --create-home paxcast
USER 10001
ENV PAXCAST_DATA_DIR=/data PAXCAST_LISTEN=0.0.0.0:8470
EXPOSE 8470
ENTRYPOINT ["paxcast"]
CMD ["serve"]

FROM base AS torch
COPY --from=build-torch /opt/packages /opt/packages
COPY --from=build-torch /src/target/release/paxcast /usr/local/bin/

FROM base AS slim
COPY --from=build-slim /src/target/release/paxcast /usr/local/bin/
