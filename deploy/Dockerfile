# From the root of the checkout: docker build -f deploy/Dockerfile -t canonical-monitor:0.2.0 .
FROM python:3.14-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY monitor monitor
RUN python -m venv /opt/canonical-monitor && /opt/canonical-monitor/bin/pip install --no-cache-dir .

FROM python:3.14-slim
RUN useradd --uid 10001 --user-group --no-create-home monitor \
    && install -d -o monitor -g monitor /var/lib/canonical-monitor /var/cache/canonical-monitor
COPY --from=build /opt/canonical-monitor /opt/canonical-monitor
ENV PATH=/opt/canonical-monitor/bin:$PATH NUMBA_CACHE_DIR=/var/cache/canonical-monitor PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /var/lib/canonical-monitor
# Compile the scoring step now, so that containers on the same kind of CPU start at once.
RUN monitor demo --records 1000 --listen 127.0.0.1:0
EXPOSE 9464
HEALTHCHECK --start-period=2m \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9464/healthz')"]
ENTRYPOINT ["monitor"]
CMD ["run", "-c", "/etc/canonical-monitor/monitor.toml"]
