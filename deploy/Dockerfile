# From the repository's root: docker build -f deploy/Dockerfile -t perch .
FROM debian:13-slim AS build
WORKDIR /src
COPY . .
RUN ./dev package

FROM debian:13-slim
# npm packages of agent CLIs, such as "@openai/codex opencode-ai". Without any, the image has only
# plain commands and the fakes.
ARG AGENTS=""
# hadolint ignore=DL3008,DL3016,SC2086
RUN --mount=type=bind,from=build,source=/src/build/package,target=/packages \
    useradd --uid 7410 --user-group --home-dir /var/lib/perch --shell /bin/bash perch && \
    apt-get update && \
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      /packages/perch_*.deb tini openssh-client ${AGENTS:+npm} && \
    if [ -n "$AGENTS" ]; then npm install --global $AGENTS && npm cache clean --force; fi && \
    rm -rf /var/lib/apt/lists/* && \
    install -d -o perch -g perch /workspace

# A fixed number, so that a mounted directory can be given to it.
USER 7410
WORKDIR /workspace
VOLUME /var/lib/perch
# The API over TLS, the dashboard with /metrics, and a cluster's other nodes, once
# /etc/perch/config.toml turns them outward.
EXPOSE 7410 7411 7412
HEALTHCHECK CMD ["perch", "status"]
# Keepers are not the daemon's children, so the container needs an init to reap them.
ENTRYPOINT ["tini", "--", "perch"]
CMD ["serve"]
