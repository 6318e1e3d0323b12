# From the project's root: docker build --file deploy/Dockerfile --tag tersec .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path cli --features bedrock --root /usr/local

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl && rm -r /var/lib/apt/lists
RUN useradd --system --create-home --home-dir /var/lib/tersec tersec
COPY --from=build /usr/local/bin/tersec /usr/local/bin/tersec
COPY deploy/tersec.toml /etc/tersec/tersec.toml
USER tersec
VOLUME /var/lib/tersec
EXPOSE 8787
HEALTHCHECK CMD ["curl", "--fail", "--silent", "http://127.0.0.1:8787/tersec/health"]
CMD ["/usr/local/bin/tersec", "serve", "--config", "/etc/tersec/tersec.toml"]
