tls:
  cert_file: server.pem
  key_file: server.key
token: ${PROXY_TOKEN}

clusters: # The first is the default, unless default_cluster names another.
  main:
    seed_brokers: ["${MAIN_BROKER}"]
  audit:
    seed_brokers: ["${AUDIT_BROKER}"]
    tls:
      enabled: true
    sasl:
      - mechanism: SCRAM-SHA-512
        username: proxy
        password: ${AUDIT_PASSWORD}

ack_timeout: 1m
