# `docker compose up` runs the demo, whose log shows the password of admin.
# `docker compose --profile cluster up` runs on a real cluster; docs/install.md says what to set.
#
# No secret has a default. Each is refused by its program when empty, and not here, where that
# would stop the demo too.

x-vcweb: &vcweb
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-stores: &stores
  VCWEB_DATABASE_URL: postgres://vcweb:${POSTGRES_PASSWORD:-}@postgres:5432/vcweb
  VCWEB_REDIS_URL: redis://:${REDIS_PASSWORD:-}@redis:6379/0
  VCWEB_SECRET_KEY: ${VCWEB_SECRET_KEY:-}
  VCWEB_KUBECONFIG: /run/kubeconfig

x-on-the-cluster: &on-the-cluster
  <<: *vcweb
  profiles: [cluster]
  restart: unless-stopped
  environment: *stores
  env_file: [{path: vcweb.env, required: false}]
  volumes: ["${VCWEB_KUBECONFIG:-/dev/null}:/run/kubeconfig:ro"]

services:
  demo:
    <<: *vcweb
    profiles: [""] # only when no profile is named
    command: [demo, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]

  migrate:
    <<: *on-the-cluster
    command: [migrate]
    restart: on-failure:3
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *on-the-cluster
    command: [web, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      migrate: {condition: service_completed_successfully}
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 60s

  # It waits for neither store, since scheduling needs neither.
  worker:
    <<: *on-the-cluster
    command: worker --health-port 8001 ${VCWEB_WORKER_FLAGS:-}
    scale: 2
    stop_grace_period: 40s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8001/readyz')"]
      interval: 10s
      start_period: 60s

  postgres:
    image: postgres:17
    profiles: [cluster]
    restart: unless-stopped
    environment: {POSTGRES_USER: vcweb, POSTGRES_DB: vcweb, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:-}"}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, vcweb]
      interval: 5s

  redis:
    image: redis:8
    profiles: [cluster]
    restart: unless-stopped
    user: redis
    read_only: true
    environment: {REDISCLI_AUTH: "${REDIS_PASSWORD:-}"}
    command: [sh, -c, 'exec redis-server --port 6379 --save "" --requirepass "$${REDISCLI_AUTH:?set REDIS_PASSWORD}"']
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 5s

volumes:
  postgres:
