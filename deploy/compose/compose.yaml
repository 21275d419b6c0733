name: taskgate

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  taskgate:
    <<: *confined
    image: taskgate:0.1.0
    build: { context: ../.., dockerfile: deploy/image/Dockerfile }
    restart: unless-stopped
    environment:
      # The name has an address on the `control` network alone, so agents cannot connect.
      TASKGATE_CONTROL: taskgate-control:8081
      TASKGATE_CONTROL_TOKEN: ${TASKGATE_CONTROL_TOKEN:?set it to a long random text}
      TASKGATE_GRACE: "30"
      SHOP_URL: ${SHOP_URL:?set it to the tool's base URL}
      SHOP_KEY: ${SHOP_KEY:?set it to the tool's key}
    stop_grace_period: 40s
    volumes:
      # The folder and not the file: an editor that replaces the file would leave the old one mounted.
      - ../policy:/etc/taskgate:ro
      - journal:/var/lib/taskgate
    networks:
      agents: {}
      control: { aliases: [taskgate-control] }
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]

  # Your agent: `docker compose run --rm -e TASKGATE_TOKEN agent`.
  agent:
    <<: *confined
    profiles: [agent]
    image: ${AGENT_IMAGE:-your-agent}
    environment:
      GUARD_URL: http://taskgate:8080
    tmpfs: [/tmp]
    networks: [agents]
    depends_on: [taskgate]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - metrics:/prometheus
    networks: [control]
    ports: ["127.0.0.1:9090:9090"]

networks:
  # No route leads out of it, and the guard is its only other member.
  agents: { internal: true }
  # The guard also reaches its tools through this one.
  control: {}

volumes:
  journal: {}
  metrics: {}
