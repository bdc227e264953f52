FROM debian:12 AS build
WORKDIR /slicefit
COPY . .
RUN rm -rf build && scripts/build && strip build/slicefit

FROM debian:12-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates coinor-libclp1 \
        libcpp-httplib0.11 libcsv3 libcurl4 libfmt9 libprometheus-cpp-core1.0 libspdlog1.10 \
        libyaml-cpp0.7 \
    && rm -rf /var/lib/apt/lists
COPY --from=build /slicefit/build/slicefit /usr/local/bin/slicefit
USER 65532
ENTRYPOINT ["slicefit"]
