# The operator's image: the binary, the libraries that it loads, and the public certificate authorities.
# It has no shell, runs as no user of the host's, and writes no file.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo fetch --locked && cargo xtask image --unpack /image

FROM build AS aliased
RUN ln -s windlass /image/usr/local/bin/helm-operator

# With --target helm-operator: a base image in place of operator-sdk's.
FROM scratch AS helm-operator
COPY --from=aliased /image /
ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin HOME=/opt/helm
WORKDIR /opt/helm
USER 1001
ENTRYPOINT ["/usr/local/bin/helm-operator", "run", "--watches-file=./watches.yaml"]

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin
USER 65532:65532
ENTRYPOINT ["windlass"]
