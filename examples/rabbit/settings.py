from processors import SampleProcessor

from rp_connect.rabbit import MessageSubjectConfig, RabbitConfig, RabbitServerDetails

BROKER = RabbitServerDetails(False, "127.0.0.1", 5672, "guest", "guest", "")

REDPANDA_BASE_URI = "http://127.0.0.1:8081"
RABBITMQ_SERVERS = [RabbitConfig(BROKER, "samples", {"sample": MessageSubjectConfig(SampleProcessor, "1")})]
