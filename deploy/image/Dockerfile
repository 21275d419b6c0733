# From the repository's root: docker build -f deploy/image/Dockerfile -t taskgate:0.1.0 .
# With `--build-arg BINARY=prebuilt`, nothing is compiled, and the image gets the file dist/taskgate.
ARG BINARY=compiled
# The image's libraries and root certificates come from here.
ARG BASE=rust:1.95-slim-bookworm

FROM ${BASE} AS compiled
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin taskgate \
    && cp target/release/taskgate /taskgate

FROM ${BASE} AS prebuilt
COPY dist/taskgate /taskgate

FROM ${BINARY} AS build
COPY LICENSE /source/
COPY deploy/image/rootfs.sh /source/deploy/image/
RUN bash /source/deploy/image/rootfs.sh /taskgate /rootfs

FROM scratch
COPY --from=build /rootfs/ /
# A new named volume takes its owner from this folder.
COPY --from=build --chown=65532:65532 /rootfs/var/lib/taskgate /var/lib/taskgate
# A number, so that Kubernetes can verify `runAsNonRoot`.
USER 65532:65532
ENV PATH=/usr/local/bin \
    TASKGATE_POLICY=/etc/taskgate/policy.yaml \
    TASKGATE_DATA=/var/lib/taskgate \
    TASKGATE_LISTEN=0.0.0.0:8080 \
    TASKGATE_CONTROL=0.0.0.0:8081 \
    TASKGATE_LOG_FORMAT=json
EXPOSE 8080 8081
ENTRYPOINT ["/usr/local/bin/taskgate"]
CMD ["serve"]
