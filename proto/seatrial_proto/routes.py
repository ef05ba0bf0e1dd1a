"""gRPC stubs and handlers, made from the services' descriptors."""

from collections.abc import Callable
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass

from seatrial_proto.v1 import agent_pb2, control_pb2

AGENTS: ServiceDescriptor = agent_pb2.DESCRIPTOR.services_by_name["Agents"]
CONTROL: ServiceDescriptor = control_pb2.DESCRIPTOR.services_by_name["Control"]
WATCH: ServiceDescriptor = control_pb2.DESCRIPTOR.services_by_name["Watch"]
HEALTH: ServiceDescriptor = control_pb2.DESCRIPTOR.services_by_name["FleetHealth"]
ACCESS: ServiceDescriptor = control_pb2.DESCRIPTOR.services_by_name["Access"]


def stub(channel: grpc.Channel | grpc.aio.Channel, service: ServiceDescriptor, name: str) -> Any:
    method = service.methods_by_name[name]
    return getattr(channel, _arity(method))(
        f"/{service.full_name}/{name}",
        request_serializer=GetMessageClass(method.input_type).SerializeToString,
        response_deserializer=GetMessageClass(method.output_type).FromString,
    )


def handler(
    service: ServiceDescriptor, behavior_of: Callable[[MethodDescriptor], Any]
) -> grpc.GenericRpcHandler:
    handlers = {
        method.name: getattr(grpc, f"{_arity(method)}_rpc_method_handler")(
            behavior_of(method),
            request_deserializer=GetMessageClass(method.input_type).FromString,
            response_serializer=GetMessageClass(method.output_type).SerializeToString,
        )
        for method in service.methods
    }
    return grpc.method_handlers_generic_handler(service.full_name, handlers)


def _arity(method: MethodDescriptor) -> str:
    return "_".join(
        "stream" if side else "unary" for side in (method.client_streaming, method.server_streaming)
    )
