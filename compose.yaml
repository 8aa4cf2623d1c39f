# threadd on PostgreSQL, for this machine alone. See docs/guides/containers.md.
services:
  threadd:
    build: .
    environment:
      THREADD_STORE: postgresql://threadd@postgres/threadd
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
      THREADD_CORS_ORIGIN: ${THREADD_CORS_ORIGIN:-}
      # There is no TLS, so the ports below are published on loopback only.
      THREADD_TLS_BY_PROXY: "true"
    ports:
      - 127.0.0.1:7070:7070
      - 127.0.0.1:7080:7080
    volumes:
      - home:/data
    depends_on:
      postgres:
        condition: service_healthy
    # An init process reaps any worker that outlives its parent.
    init: true
    restart: unless-stopped
    # Each listener gives its calls up to 10 s to finish.
    stop_grace_period: 1m

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: threadd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # The server that sets a new database up listens only on its socket, so this asks over TCP.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, threadd]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  home:
  database:
