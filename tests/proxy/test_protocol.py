import filecmp

from google.protobuf import descriptor_pb2, descriptor_pool

from rp_connect.proxy import kafkapixy_pb2 as pb
from scripts.generate_stubs import ROOT, generate

# What existing clients were built with. Fields are numbered from 1, in this order.
CALLS = """Produce ProdRq ProdRs, ConsumeNAck ConsNAckRq ConsRs, Ack AckRq AckRs, GetOffsets GetOffsetsRq GetOffsetsRs,
SetOffsets SetOffsetsRq SetOffsetsRs, ListTopics ListTopicRq ListTopicRs, ListConsumers ListConsumersRq ListConsumersRs,
GetTopicMetadata GetTopicMetadataRq GetTopicMetadataRs"""
MESSAGES = {
    "RecordHeader": "key:string value:bytes",
    "ProdRq": "cluster:string topic:string key_value:bytes key_undefined:bool message:bytes async_mode:bool"
    " headers:[RecordHeader]",
    "ProdRs": "partition:int32 offset:int64",
    "ConsNAckRq": "cluster:string topic:string group:string no_ack:bool auto_ack:bool ack_partition:int32"
    " ack_offset:int64",
    "ConsRs": "partition:int32 offset:int64 key_value:bytes key_undefined:bool message:bytes headers:[RecordHeader]",
    "AckRq": "cluster:string topic:string group:string partition:int32 offset:int64",
    "AckRs": "",
    "PartitionOffset": "partition:int32 begin:int64 end:int64 count:int64 offset:int64 lag:int64 metadata:string"
    " sparse_acks:string",
    "GetOffsetsRq": "cluster:string topic:string group:string",
    "GetOffsetsRs": "offsets:[PartitionOffset]",
    "SetOffsetsRq": "cluster:string topic:string group:string offsets:[PartitionOffset]",
    "SetOffsetsRs": "",
    "PartitionMetadata": "partition:int32 leader:int32 replicas:[int32] isr:[int32]",
    "GetTopicMetadataRq": "cluster:string topic:string with_partitions:bool",
    "GetTopicMetadataRs": "version:int32 config:{string,string} partitions:[PartitionMetadata]",
    "ListTopicRq": "cluster:string with_partitions:bool",
    "ListTopicRs": "topics:{string,GetTopicMetadataRs}",
    "ListConsumersRq": "cluster:string topic:string group:string",
    "ConsumerPartitions": "partitions:[int32]",
    "ConsumerGroups": "consumers:{string,ConsumerPartitions}",
    "ListConsumersRs": "groups:{string,ConsumerGroups}",
}


def type_of(field):
    message = field.message_type
    if message and message.GetOptions().map_entry:
        return "{" + ",".join(map(type_of, message.fields)) + "}"
    name = message.name if message else descriptor_pb2.FieldDescriptorProto.Type.Name(field.type)[5:].lower()
    return f"[{name}]" if field.is_repeated else name


def test_the_wire_format_is_kafka_pixys():
    calls = pb.DESCRIPTOR.services_by_name["KafkaPixy"].methods
    assert [[call.full_name, call.input_type.name, call.output_type.name] for call in calls] == [
        f"KafkaPixy.{call.strip()}".split() for call in CALLS.split(",")
    ]
    assert {
        name: {field.number: f"{field.name}:{type_of(field)}" for field in message.fields}
        for name, message in pb.DESCRIPTOR.message_types_by_name.items()
    } == {name: dict(enumerate(fields.split(), 1)) for name, fields in MESSAGES.items()}


def test_a_program_may_load_its_own_stubs_too():
    theirs = descriptor_pb2.FileDescriptorProto(name="theirs.proto", message_type=[{"name": "ProdRq"}])
    loaded = descriptor_pool.Default().AddSerializedFile(theirs.SerializeToString())
    assert loaded.message_types_by_name["ProdRq"] is not pb.ProdRq.DESCRIPTOR


def test_the_stubs_are_current(tmp_path):
    generate(tmp_path)
    made = [path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file()]
    stale = [path for path in made if not filecmp.cmp(tmp_path / path, ROOT / path, shallow=False)]
    assert len(made) == 5
    assert not stale, "run `make generate`"
