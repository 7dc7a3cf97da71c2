# Stand-ins for the images that compose.yaml pulls, for a machine that can pull none.
FROM cukiln-stand-in:debootstrap AS debian
# The machine's own authorities, in case its package mirrors are signed by one of them.
COPY --chown=0:0 authorities.crt /usr/local/share/ca-certificates/
ENV PIP_CERT=/usr/local/share/ca-certificates/authorities.crt
ENV SSL_CERT_FILE=/usr/local/share/ca-certificates/authorities.crt

FROM debian AS servers
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        postgresql-15 redis-server \
    && rm -rf /var/lib/apt/lists/*

FROM servers AS redis
USER redis
WORKDIR /var/lib/redis
CMD ["redis-server"]

FROM servers AS postgres
ENV PATH=/usr/lib/postgresql/15/bin:$PATH PGDATA=/var/lib/postgresql/data
COPY postgres.sh /
STOPSIGNAL SIGINT
ENTRYPOINT ["sh", "/postgres.sh"]
CMD ["postgres"]
