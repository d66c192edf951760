input:
  redpanda:
    seed_brokers: ["${KAFKA_BROKERS}"]
    topics: [orders]
    stop_at_end: true
    tls:
      enabled: true
      root_cas_file: ${KAFKA_CA_FILE} # Leave this out for a public authority.
    sasl:
      - mechanism: SCRAM-SHA-512
        username: "${KAFKA_USER}"
        password: "${KAFKA_PASSWORD}"

output:
  stdout: {}
