# docker compose up                                 then open http://127.0.0.1:8000
# docker compose exec service cat admin-key         the key to sign in with
#
# The first start makes a database password and an API key, and keeps them in the secrets volume.

x-dayflip: &dayflip
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  password:
    <<: *dayflip
    volumes: ["secrets:/data"]
    network_mode: none
    command:
      - sh
      - -ec
      - |
        umask 077
        test -s database-password ||
          python -c 'import secrets; print(secrets.token_hex(24))' > database-password
        echo "*:*:dayflip:dayflip:$$(cat database-password)" > pgpass

  database:
    image: postgres:15
    restart: unless-stopped
    depends_on:
      password: {condition: service_completed_successfully}
    environment:
      POSTGRES_USER: dayflip
      POSTGRES_PASSWORD_FILE: /secrets/database-password
    volumes: ["secrets:/secrets:ro", "database:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which stays closed until the first start has set the database up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, dayflip]
      interval: 2s
      retries: 60

  service:
    <<: *dayflip
    restart: unless-stopped
    stop_grace_period: 25s
    depends_on:
      database: {condition: service_healthy}
    environment:
      DAYFLIP_DATABASE_URL: postgresql://dayflip@database/dayflip
      # Set here and not in the command, so that `docker compose exec` has the password too.
      PGPASSFILE: /data/pgpass
    volumes: ["secrets:/data"]
    ports: ["127.0.0.1:${DAYFLIP_PORT:-8000}:8000"]
    command:
      - sh
      - -ec
      - |
        umask 077
        test -s admin-key || dayflip keys create compose --scope admin > admin-key
        echo "To sign in, get the key with: docker compose exec service cat admin-key"
        exec dayflip serve --host 0.0.0.0 --port 8000

  traffic:
    <<: *dayflip
    depends_on:
      service: {condition: service_healthy}
    environment:
      DAYFLIP_URL: http://service:8000
    volumes: ["secrets:/data:ro"]
    healthcheck: {disable: true}
    command:
      - sh
      - -ec
      - |
        export DAYFLIP_KEY="$$(cat admin-key)"
        dayflip simulate dispatch --pace 1
        dayflip simulate binary --pace 1

volumes:
  database:
  secrets:
