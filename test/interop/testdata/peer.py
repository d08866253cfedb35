"""The other side of the tests: Confluent's Python client, which takes one request on each line of its input.

Usage: peer.py BOOTSTRAP_SERVER REGISTRY_URL
"""

import datetime
import decimal
import json
import pathlib
import sys
import tempfile
import traceback
import uuid

import confluent_kafka
from confluent_kafka import schema_registry as sr
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.common.protobuf import decimal_to_protobuf
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
from grpc_tools import protoc

STRATEGIES = {
    "": sr.topic_subject_name_strategy,
    "topic": sr.topic_subject_name_strategy,
    "record": sr.record_subject_name_strategy,
    "topic-record": sr.topic_record_subject_name_strategy,
}


def proto_decimal(text):
    number = decimal.Decimal(text)
    message = decimal_to_protobuf(number, -number.as_tuple().exponent)
    return {"value": message.value, "precision": message.precision, "scale": message.scale}


# What the tests' expressions may use.
NAMES = {
    "Decimal": decimal.Decimal,
    "UUID": uuid.UUID,
    "UTC": datetime.timezone.utc,
    "date": datetime.date,
    "datetime": datetime.datetime,
    "time": datetime.time,
    "proto_decimal": proto_decimal,
}


def message_class(files, name):
    """Compiles the files with protoc, into a pool of their own so that two versions can't clash."""
    with tempfile.TemporaryDirectory() as folder:
        known, compiled = pathlib.Path(folder, "known"), pathlib.Path(folder, "compiled")
        descriptors = descriptor_pb2.FileDescriptorSet()
        for module in decimal_pb2, timestamp_pb2:
            module.DESCRIPTOR.CopyToProto(descriptors.file.add())
        known.write_bytes(descriptors.SerializeToString())
        for file in files:
            path = pathlib.Path(folder, file["Name"])
            path.parent.mkdir(exist_ok=True)
            path.write_text(file["Text"], encoding="utf-8")
        flags = [f"-I{folder}", f"--descriptor_set_in={known}", f"-o{compiled}", "--include_imports"]
        if protoc.main(["protoc", *flags, files[-1]["Name"]]) != 0:
            raise ValueError("protoc failed")
        pool = descriptor_pool.DescriptorPool()
        for file in descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file:
            pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


class Part:
    """A key or a value."""

    def __init__(self, client, field, topic, spec):
        self.spec = spec
        self.context = SerializationContext(topic, field, [])
        self.client = client
        self.conf = {"subject.name.strategy": STRATEGIES[spec["Strategy"]]}
        self.value = eval(spec["Python"], dict(NAMES))
        if spec["Format"] == "PROTOBUF":
            self.message_class = message_class(spec["Files"], spec["Record"])
            self.value = self.message_class(**self.value)

    def schema(self):
        """Returns the last file's schema. Each file refers to the one before it, whose name is also its subject."""
        schema, name = None, None
        for file in self.spec["Files"]:
            references = []
            if schema:
                self.client.register_schema(name, schema)
                references = [sr.SchemaReference(name, name, 1)]
            schema, name = sr.Schema(file["Text"], self.spec["Format"], references), file["Name"]
        return schema

    def serialize(self, **conf):
        conf |= self.conf
        if self.spec["Format"] == "PROTOBUF":
            serializer = ProtobufSerializer(self.message_class, self.client, conf)
        elif self.spec["Format"] == "AVRO":
            serializer = AvroSerializer(self.client, self.schema(), conf=conf)
        else:
            serializer = JSONSerializer(self.schema(), self.client, conf=conf)
        return serializer(self.value, self.context)

    def expect(self, stored):
        if self.spec["Format"] == "PROTOBUF":
            got = ProtobufDeserializer(self.message_class, self.conf)(stored, self.context)
            got.DiscardUnknownFields()
            same = got == self.value
        else:
            if self.spec["Format"] == "AVRO":
                deserializer = AvroDeserializer(self.client, self.schema(), conf=self.conf)
            else:
                deserializer = JSONDeserializer(self.schema(), schema_registry_client=self.client, conf=self.conf)
            got = deserializer(stored, self.context)
            same = repr(got) == repr(self.value)  # == would miss a decimal's scale, and take 1.0 for 1
        if not same:
            raise AssertionError(f"got  {got!r}\nwant {self.value!r}")


class Peer:
    def __init__(self):
        conf = {"bootstrap.servers": sys.argv[1], "log_level": 3}
        self.producer = confluent_kafka.Producer(conf | {"partitioner": "murmur2_random", "linger.ms": 0})
        self.consumer = confluent_kafka.Consumer(
            conf | {"group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        )

    def produce(self, request, parts):
        conf = {"auto.register.schemas": False, "use.latest.version": True} if request["UseLatest"] else {}
        results = []
        stored = {field: part.serialize(**conf) for field, part in parts.items()}
        self.producer.produce(request["Topic"], **stored, on_delivery=lambda *result: results.append(result))
        self.producer.flush(30)
        error, message = results[0]
        if error:
            raise confluent_kafka.KafkaException(error)
        return {"Partition": message.partition(), "Offset": message.offset()}

    def expect(self, request, parts):
        self.consumer.assign([confluent_kafka.TopicPartition(request["Topic"], request["Partition"], request["Offset"])])
        self.consumer.list_topics(request["Topic"], 30)  # else it looks for a new topic only once a second
        message = self.consumer.poll(30)
        if message.error():
            raise confluent_kafka.KafkaException(message.error())
        for field, part in parts.items():
            part.expect(getattr(message, field)())
        return {}


def main():
    peer, client = Peer(), sr.SchemaRegistryClient({"url": sys.argv[2]})
    for line in sys.stdin.buffer:
        request = json.loads(line)
        client.clear_caches()
        try:
            fields = [field for field in ("Key", "Value") if request[field]]
            parts = {f.lower(): Part(client, f.lower(), request["Topic"], request[f]) for f in fields}
            reply = getattr(peer, request["Do"])(request, parts)
        except Exception:
            reply = {"Error": traceback.format_exc()}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
