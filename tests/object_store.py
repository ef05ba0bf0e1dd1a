"""A real S3 server, SeaweedFS, that lives in a folder and listens only on loopback or in a namespace.

with ObjectStore() as server:
    monkeypatch.setenv(...) or rig.agent(..., environment=server.environment)
    location = server.location

It holds writes back until it is 15 s old. So tests on loopback share one, with a bucket each.
"""

import atexit
import contextlib
import functools
import json
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import boto3
import pytest
from botocore.config import Config

from tests.rig import wait_for

_OURS = Path(__file__).resolve().parents[1] / ".venv/seaweedfs/bin"
WEED = shutil.which("weed") or shutil.which("weed", path=_OURS)
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_PARTS = ("master", "volume", "filer", "s3")
_PORTS = [f"{part}.port{kind}" for part in _PARTS for kind in ("", ".grpc")]
# Runs beside the server, whose namespace the test is not in. It is ready once it has stored something.
_PREPARE = """
import sys, time, boto3, botocore.config, botocore.exceptions as errors
config = botocore.config.Config(retries={"total_max_attempts": 1}, connect_timeout=2, read_timeout=20)
client = boto3.client("s3", config=config)
for attempt in range(600, -1, -1):
    try:
        if sys.argv[1] not in [each["Name"] for each in client.list_buckets()["Buckets"]]:
            client.create_bucket(Bucket=sys.argv[1])
        client.put_object(Bucket=sys.argv[1], Key="ready", Body=bytes(4096))
        client.delete_object(Bucket=sys.argv[1], Key="ready")
        break
    except (errors.BotoCoreError, errors.ClientError):
        if not attempt:
            raise
        time.sleep(0.1)
"""
_LIST = """
import sys, json, boto3
client = boto3.client("s3")
pages = client.get_paginator("list_objects_v2").paginate(Bucket=sys.argv[1])
found = [each for page in pages for each in page.get("Contents", ())]
found += client.list_multipart_uploads(Bucket=sys.argv[1]).get("Uploads", ())
print(json.dumps(sorted(each["Key"] for each in found)))
"""


class ObjectStore:
    """An empty bucket."""

    def __init__(self, network=None, machine=None):
        """With `Namespaces`, it has a server on that machine of theirs. Skips the test without SeaweedFS."""
        if WEED is None:
            pytest.skip("SeaweedFS's `weed` is neither on the PATH nor in .venv/seaweedfs/bin")
        self._shared = network is None
        self._server = _shared_server() if self._shared else _Server(network, machine)
        self.environment = dict(self._server.environment)
        self.bucket = f"trials-{secrets.token_hex(4)}"
        self.location = f"s3://{self.bucket}"
        try:
            self._server.beside(_PREPARE, self.bucket)
        except BaseException:
            self.close()
            raise

    def client(self):
        """For a server on loopback."""
        return boto3.client(
            "s3",
            endpoint_url=self.environment["AWS_ENDPOINT_URL"],
            aws_access_key_id=self.environment["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.environment["AWS_SECRET_ACCESS_KEY"],
            region_name="us-east-1",
            config=Config(proxies={}),
        )

    def keys(self):
        """Of the bucket's objects, and of its unfinished uploads."""
        return json.loads(self._server.beside(_LIST, self.bucket))

    def close(self):
        if not self._shared:
            self._server.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


@functools.cache
def _shared_server():
    atexit.register((server := _Server()).close)
    return server


class _Server:
    def __init__(self, network=None, machine=None):
        inside = network is not None and network.real
        self._prefix = network.prefix(machine) if inside else ()
        host = network.address(machine) if inside else "127.0.0.1"
        ports = _free_ports()
        key, secret = secrets.token_hex(8), secrets.token_hex(16)
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{host}:{ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": "/dev/null",
            "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
            "no_proxy": host,
        }
        folder = Path(tempfile.mkdtemp(prefix="weed"))  # a socket's path must be short
        identity = {
            "name": "tester",
            "credentials": [{"accessKey": key, "secretKey": secret}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
        self._folder, self._log = folder, folder / "weed.txt"
        self._ports = ports
        options = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.raftHashicorp": "true",
            "master.electionTimeout": "300ms",
            "master.heartbeatInterval": "100ms",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 32,
            "volume.minFreeSpace": "64MiB",
            "filer.localSocket": f"{folder}/filer.sock",
            "s3": "true",
            "s3.config": folder / "identities.json",
            "s3.ip.bind": host,
            "s3.localSocket": f"{folder}/s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [WEED, "-logtostderr", "server", *(f"-{name}={value}" for name, value in options.items())]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*self._prefix, *command],
                cwd=folder,
                env={"HOME": str(folder), "PATH": _PATH, "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            wait_for(self._has_started, "SeaweedFS")
        except BaseException:
            self.close()
            raise

    def close(self):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)
        for part in _PARTS:  # these it always puts in /tmp
            Path(f"/tmp/seaweedfs-{part}-grpc-{self._ports[f'{part}.port']}.sock").unlink(missing_ok=True)

    def _has_started(self):
        said = self._log.read_text()
        assert self.process.poll() is None, said[-3000:]
        return "Start Seaweed S3 API Server" in said

    def beside(self, script, bucket):
        command = [*self._prefix, sys.executable, "-c", script, bucket]
        environment = self.environment | {"PATH": _PATH}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr + self._log.read_text()[-3000:]
        return result.stdout


def _free_ports():
    with contextlib.ExitStack() as stack:
        listeners = {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for name in _PORTS}
        return {name: listener.getsockname()[1] for name, listener in listeners.items()}
