"""A client for `rp-connect-python proxy`, and the stubs of its gRPC protocol. It needs the extra `proxy`."""

try:
    from rp_connect.proxy import kafkapixy_pb2, kafkapixy_pb2_grpc
except ModuleNotFoundError as error:
    error.add_note("rp_connect.proxy needs grpcio and protobuf: install rp-connect-python with its extra `proxy`.")
    raise

from rp_connect.proxy._client import Client

__all__ = ["Client", "kafkapixy_pb2", "kafkapixy_pb2_grpc"]
