# docs/guides/containers.md says how to run this image.
FROM python:3.11-slim AS build
ARG EXTRAS=http,otel,postgres,redis,s3
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN python -m venv /opt/threadd && /opt/threadd/bin/pip install --no-cache-dir ".[${EXTRAS}]"

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home threadd \
    && install -d -o threadd -g threadd -m 700 /data
COPY --from=build /opt/threadd /opt/threadd
# The home is not the mount point, which the daemon may lack the right to make private.
ENV PATH=/opt/threadd/bin:$PATH \
    THREADD_HOME=/data/home \
    THREADD_LISTEN=0.0.0.0:7070 \
    THREADD_HTTP=0.0.0.0:7080
# The user is a number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 7070 7080
# The socket answers whatever the TLS settings are. The namespace is empty, so counting it is quick.
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s \
    CMD ["threadd", "--namespace", "health-check", "status"]
ENTRYPOINT ["threadd"]
CMD ["serve"]
