# Build from the repository's root: docker build -f deploy/Dockerfile -t stride .

# The full image has the perl, make and C toolchain that the vendored OpenSSL and librdkafka need.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked \
    && install -D -t /out target/release/stride target/release/stride-producer target/release/stride-consumer

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /stride stride
COPY --from=build /out/ /usr/local/bin/
USER 10001:10001
WORKDIR /stride
EXPOSE 9470
# tini reaps the processes that a job's command leaves behind.
ENTRYPOINT ["tini", "--"]
CMD ["stride", "--help"]
