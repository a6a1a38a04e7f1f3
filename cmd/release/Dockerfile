# GoReleaser builds this beside the Debian package. Debian 13 has the Python that the kernels are built for.
FROM debian:13-slim
COPY exo_*.deb /tmp/
RUN apt-get update \
    && apt-get install -y --no-install-recommends /tmp/exo_*.deb passwd python3-venv \
    && rm -rf /var/lib/apt/lists/* /tmp/exo_*.deb \
    && useradd --create-home --uid 1000 exo \
    && install -d -o exo -g exo /data /engine
USER exo
ENV EXO_HOME=/data EXO_ENGINE_DIR=/engine
VOLUME /data /engine
EXPOSE 52414/udp 52415
ENTRYPOINT ["exo"]
CMD ["run"]
