# From the project's root: docker build -f deploy/Dockerfile -t seatrial .
# torch brings CUDA and NCCL. NVIDIA's container runtime adds the driver's libraries at the start.
FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/seatrial \
    && /opt/seatrial/bin/pip install --no-cache-dir -c /source/constraints.txt /source

FROM python:3.11-slim-bookworm
# For fans and power supplies, for NCCL over InfiniBand and RoCE, and to reap what a killed worker leaves.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ipmitool ibverbs-providers tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/seatrial seatrial
COPY --from=build /opt/seatrial /opt/seatrial
ENV PATH=/opt/seatrial/bin:$PATH \
    SEATRIAL_HOME=/var/lib/seatrial \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001
EXPOSE 7431 9431
ENTRYPOINT ["tini", "-s", "--", "seatrial"]
CMD ["--help"]
