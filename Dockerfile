# Untested: this image has never been built. docs/install.md tells how to run it.
FROM debian:12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends make
COPY . /suanpan
RUN make -C /suanpan deb

FROM debian:12-slim
RUN --mount=from=build,source=/suanpan/build,target=/build \
    apt-get update && apt-get install -y --no-install-recommends /build/suanpan_*.deb && rm -rf /var/lib/apt/lists/*

# The config file is in the volume, so that the role and the users which the server saves outlive the container.
RUN sed 's/^# bind .*/bind * -::*/; s/^# As it is, .*/# Other machines need `requirepass`./; /^# Under systemd/d' \
        /usr/share/suanpan/suanpan.conf > /var/lib/suanpan/suanpan.conf && \
    chown suanpan: /var/lib/suanpan/suanpan.conf && rm -r /etc/suanpan
USER suanpan
VOLUME /var/lib/suanpan
EXPOSE 6379
ENTRYPOINT ["suanpan-server", "/var/lib/suanpan/suanpan.conf"]
