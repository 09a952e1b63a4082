# Stands in for redis:8.
FROM daedalus-stand-in-debian
ENV PATH=/opt/redis/bin:/usr/bin:/usr/sbin
RUN micromamba create --yes --quiet --root-prefix /tmp/mamba --prefix /opt/redis --channel conda-forge redis-server=8 \
 && rm -rf /tmp/mamba \
 && install --directory --owner 999 /data
USER 999
WORKDIR /data
CMD ["redis-server"]
