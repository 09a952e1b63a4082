# Stands in for postgres:17, with the same data folder and POSTGRES_* settings.
FROM daedalus-stand-in-debian
ENV PATH=/opt/postgres/bin:/usr/bin:/usr/sbin PGDATA=/var/lib/postgresql/data
RUN micromamba create --yes --quiet --root-prefix /tmp/mamba --prefix /opt/postgres --channel conda-forge postgresql=17 \
 && rm -rf /tmp/mamba /opt/postgres/include \
 && useradd --uid 999 postgres \
 && install --directory --owner postgres --mode 700 "$PGDATA"
COPY start-postgres /usr/bin/
USER postgres
STOPSIGNAL SIGINT
ENTRYPOINT ["start-postgres"]
CMD ["postgres"]
