# Two nodes on one computer:
#   echo "EXO_CLUSTER_KEY=$(openssl rand -hex 32)" > .env
#   docker compose up -d
#   docker compose exec one exo load HuggingFaceTB/SmolLM2-135M-Instruct --nodes 2
#   docker compose exec one exo key show --api     # for http://localhost:52415
name: exo

x-node: &node
  image: ${EXO_IMAGE:-exo:latest}
  init: true
  restart: unless-stopped
  stop_grace_period: 90s # A node hands its shards over.
  environment:
    EXO_CLUSTER_KEY: ${EXO_CLUSTER_KEY:?see the top of compose.yaml}

services:
  one:
    <<: *node
    hostname: one
    command: [run, --no-discovery, --peer, "two:52414"]
    ports: ["127.0.0.1:52415:52415"]
    volumes: ["one:/data", "engine:/engine"]
  two:
    <<: *node
    hostname: two
    command: [run, --no-discovery, --peer, "one:52414"]
    volumes: ["two:/data", "engine:/engine"]

volumes: {one: {}, two: {}, engine: {}}
