# nats-server with natsleuth in front, and a collector for it and any further proxies. See docs/containers.md.
#
#   docker compose up --build
#   docker compose --profile metrics up --build    # with Prometheus
services:
  nats:
    image: nats:2.12-alpine
    command:
      - --config=/etc/nats/nats-server.conf
    volumes:
      - ./deploy/nats-server.conf:/etc/nats/nats-server.conf:ro
      - jetstream:/data
    healthcheck:
      test: wget -q -O /dev/null http://127.0.0.1:8222/healthz
      interval: 5s
      timeout: 3s

  natsleuth:
    build: .
    command:
      - proxy
      - --listen=0.0.0.0:14222
      - --upstream=nats:4222
      - --mqtt-listen=0.0.0.0:11883
      - --mqtt-upstream=nats:1883
      - --report-to=nats:4222
      - --http=0.0.0.0:18222
      - --http-allow-host=natsleuth
      - --memory-limit=256MiB
    mem_limit: 320m
    ports:
      - 127.0.0.1:14222:14222
      - 127.0.0.1:11883:11883
      - 127.0.0.1:18222:18222
    healthcheck:
      test: wget -q -O /dev/null http://127.0.0.1:18222/healthz
      interval: 5s
      timeout: 3s
    depends_on:
      nats:
        condition: service_healthy
    read_only: true
    cap_drop:
      - ALL

  collector:
    build: .
    command:
      - collect
      - --from=nats:4222
      - --http=0.0.0.0:18222
      - --http-allow-host=collector
      - --memory-limit=256MiB
    mem_limit: 320m
    ports:
      - 127.0.0.1:18223:18222
    healthcheck:
      test: wget -q -O /dev/null http://127.0.0.1:18222/healthz
      interval: 5s
      timeout: 3s
    depends_on:
      nats:
        condition: service_healthy
    read_only: true
    cap_drop:
      - ALL

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles:
      - metrics
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
    ports:
      - 127.0.0.1:9090:9090
    healthcheck:
      test: wget -q -O /dev/null http://127.0.0.1:9090/-/healthy
      interval: 5s
      timeout: 3s
    depends_on:
      natsleuth:
        condition: service_healthy

volumes:
  jetstream:
