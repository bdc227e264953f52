FROM debian:12 AS build
WORKDIR /slicefit
COPY . .
RUN rm -rf build && scripts/package

FROM debian:12-slim
COPY --from=build /slicefit/build/slicefit_*.deb /tmp/
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates /tmp/slicefit_*.deb \
    && rm -rf /var/lib/apt/lists /tmp/*.deb
USER 65532
ENTRYPOINT ["slicefit"]
