# The operator's image: the binary, the libraries that it loads, and the public certificate authorities.
# It has no shell, runs as no user of the host's, and writes no file.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo fetch --locked && cargo xtask image --unpack /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin
USER 65532:65532
ENTRYPOINT ["windlass"]
