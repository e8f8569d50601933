# From the repository's root: docker build -f deploy/docker/Dockerfile -t optatlas .
FROM debian:bookworm-slim AS build
WORKDIR /source
COPY packages.txt .
RUN apt-get update \
 && apt-get install -y --no-install-recommends dpkg-dev $(grep -v '^#' packages.txt)
COPY . .
RUN cmake -B build -G Ninja -DOPTATLAS_TESTS=OFF \
 && cmake --build build --target optatlas optatlas-server \
 && cmake --install build --component programs --strip --prefix /install
# Lists the packages that the programs link to.
RUN mkdir debian && touch debian/control \
 && dpkg-shlibdeps -O /install/bin/* | cut -d= -f2- >/libraries

FROM debian:bookworm-slim
COPY --from=build /libraries /tmp/libraries
RUN apt-get update \
 && apt-get satisfy -y --no-install-recommends curl "$(cat /tmp/libraries)" \
 && rm -r /var/lib/apt/lists/* /tmp/libraries \
 && useradd --uid 10001 --user-group --home-dir /var/lib/optatlas optatlas \
 && install -d -o optatlas -g optatlas -m 700 /var/lib/optatlas \
 && install -d -o optatlas -g optatlas /run/for-prometheus /run/for-grafana
COPY --from=build /install/bin/ /usr/local/bin/
COPY deploy/docker/entrypoint /usr/local/bin/
USER 10001:10001
ENV OPTATLAS_DIR=/var/lib/optatlas OPTATLAS_SERVER=tls://localhost:7427
VOLUME /var/lib/optatlas
EXPOSE 7427 7428
# It sends no secret, and so works with any certificate.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
  CMD ["curl", "--fail", "--silent", "--insecure", "--noproxy", "*", "https://127.0.0.1:7428/healthz"]
ENTRYPOINT ["entrypoint", "--listen", "0.0.0.0:7427", "--http", "0.0.0.0:7428"]
