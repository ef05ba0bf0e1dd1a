"""A real S3 server, SeaweedFS, that lives in a folder and listens only on loopback or in a namespace.

with ObjectStore(tmp_path / "s3") as server:
    monkeypatch.setenv(...) or rig.agent(..., environment=server.environment)
    location = server.location

It holds writes back until it is 15 s old. So start it first, and time no write before then.
"""

import contextlib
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
        if not client.list_buckets()["Buckets"]:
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
    bucket = "trials"
    location = f"s3://{bucket}"

    def __init__(self, folder, network=None, machine=None):
        """With `Namespaces`, it runs on that machine of theirs. Skips the test without SeaweedFS."""
        if WEED is None:
            pytest.skip("SeaweedFS's `weed` is neither on the PATH nor in .venv/seaweedfs/bin")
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
        folder = Path(folder)
        folder.mkdir(parents=True)
        identity = {
            "name": "tester",
            "credentials": [{"accessKey": key, "secretKey": secret}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
        self._folder, self._log = folder, folder / "weed.txt"
        self._sockets = tempfile.mkdtemp(prefix="weed")  # a socket's path must be short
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
            "filer.localSocket": f"{self._sockets}/filer",
            "s3": "true",
            "s3.config": folder / "identities.json",
            "s3.ip.bind": host,
            "s3.localSocket": f"{self._sockets}/s3",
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
            self._beside(_PREPARE)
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
        return json.loads(self._beside(_LIST))

    def close(self):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self._sockets, ignore_errors=True)
        for part in _PARTS:  # these it always puts in /tmp
            Path(f"/tmp/seaweedfs-{part}-grpc-{self._ports[f'{part}.port']}.sock").unlink(missing_ok=True)
        for volume in self._folder.glob("*.dat"):
            volume.unlink()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _has_started(self):
        said = self._log.read_text()
        assert self.process.poll() is None, said[-3000:]
        return "Start Seaweed S3 API Server" in said

    def _beside(self, script):
        command = [*self._prefix, sys.executable, "-c", script, self.bucket]
        environment = self.environment | {"PATH": _PATH}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr + self._log.read_text()[-3000:]
        return result.stdout


def _free_ports():
    with contextlib.ExitStack() as stack:
        listeners = {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for name in _PORTS}
        return {name: listener.getsockname()[1] for name, listener in listeners.items()}
