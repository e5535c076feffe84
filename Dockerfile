FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin natsleuth && strip target/release/natsleuth

# A few megabytes: glibc, whose allocator and resolver the tests run on, and a wget for health checks.
FROM busybox:1.37-glibc
COPY --from=build /usr/lib/*-linux-gnu/libgcc_s.so.1 /lib/
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/natsleuth /usr/local/bin/
# Fails the build if a library is missing.
RUN ["natsleuth", "--version"]

USER 65534:65534
# The page stays inside the container, for the health check, until --http says otherwise.
ENV NATSLEUTH_LISTEN=0.0.0.0:14222 NATSLEUTH_HTTP=127.0.0.1:18222
EXPOSE 14222 18222
HEALTHCHECK --interval=5s --timeout=3s CMD ["wget", "-q", "-O", "/dev/null", "http://127.0.0.1:18222/healthz"]
ENTRYPOINT ["natsleuth"]
CMD ["proxy"]
