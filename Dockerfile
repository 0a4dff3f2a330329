FROM python:3.11-slim AS build
RUN python -m venv /opt/dayflip
COPY . /source
RUN /opt/dayflip/bin/pip install --no-cache-dir /source

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home dayflip && install -d -m 700 -o dayflip -g dayflip /data
COPY --from=build /opt/dayflip /opt/dayflip
ENV PATH=/opt/dayflip/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
# The default SQLite file lands here.
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=5s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "from http.client import HTTPConnection as C; c = C('127.0.0.1', 8000); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
# It refuses to start until the database holds a key: run `dayflip keys create` in the image first.
CMD ["dayflip", "serve", "--host", "0.0.0.0", "--port", "8000"]
