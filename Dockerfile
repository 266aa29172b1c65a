FROM rust:1.94-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package datax-rs

FROM debian:bookworm-slim
COPY --from=build /src/target/release/datax-rs /usr/local/bin/datax-rs
USER 65532:65532
ENTRYPOINT ["datax-rs"]
CMD ["--help"]
