# Two replicas on one PostgreSQL, and a witness of their ledgers.
#
#   export POSTGRES_PASSWORD=$(openssl rand -hex 16) VISITOR_TOKEN=$(openssl rand -hex 16)
#   docker compose -f deploy/compose.yaml up --build
#
# A witness proves something only if the replicas' operator can't reach its key or its memory. In production, move it.
name: governed

x-replica: &replica
  build: ..
  command: >-
    serve agent.yaml --manifest shop.json --principals principals.yaml --host 0.0.0.0 --port 8000 --carry-over
    --ledger /data/ledger --key /keys/own/signing.key --witness http://witness:7380
  environment:
    GOVERNED_STATE: postgresql://app@postgres:5432/agents
    PGPASSWORD: ${POSTGRES_PASSWORD:?}
    VISITOR_TOKEN: ${VISITOR_TOKEN:?}
  depends_on:
    keys: {condition: service_completed_successfully}
    postgres: {condition: service_healthy}
    witness: {condition: service_started}
  stop_grace_period: 35s  # longer than --drain

services:
  keys:
    build: ..
    entrypoint: [sh, -ec]
    command:
      - |
        for name in witness replica-1 replica-2; do
          [ -f /keys/$$name/signing.key ] || governed keygen /keys/$$name/signing.key --name $$name
        done
        cp /keys/replica-1/signing.key.pub /keys/public/replica-1.pub
        cp /keys/replica-2/signing.key.pub /keys/public/replica-2.pub
    volumes: [public:/keys/public, witness-key:/keys/witness, key-1:/keys/replica-1, key-2:/keys/replica-2]
    healthcheck: {disable: true}

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: app
      POSTGRES_DB: agents
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [state:/var/lib/postgresql]
    healthcheck: {test: pg_isready -h 127.0.0.1 -U app, interval: 2s, retries: 30}

  witness:
    build: ..
    command: witness serve /data/seen --key /keys/own/signing.key --enrol /keys/public --host 0.0.0.0 --port 7380
    volumes: [witness:/data, witness-key:/keys/own:ro, public:/keys/public:ro]
    ports: [127.0.0.1:7380:7380]
    depends_on:
      keys: {condition: service_completed_successfully}
    healthcheck: {disable: true}

  replica-1:
    <<: *replica
    volumes: [ledger-1:/data, key-1:/keys/own:ro]
    ports: [127.0.0.1:8001:8000]

  replica-2:
    <<: *replica
    volumes: [ledger-2:/data, key-2:/keys/own:ro]
    ports: [127.0.0.1:8002:8000]

volumes: {state: , ledger-1: , ledger-2: , witness: , public: , key-1: , key-2: , witness-key: }
