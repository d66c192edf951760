from rp_connect.rabbit import BaseProcessor, BasicPublisher, RabbitMessage, SchemaRegistry


class SampleProcessor(BaseProcessor):
    @staticmethod
    def instantiate(schema_registry: SchemaRegistry, basic_publisher: BasicPublisher, config: object) -> BaseProcessor:
        return SampleProcessor()

    def process(self, message: RabbitMessage) -> bool:
        sample = message.message
        if sample["volume"] is None:
            return False  # To the dead-letter queue.
        print(f"{sample['barcode']} holds {sample['volume']} ml", flush=True)
        return True
