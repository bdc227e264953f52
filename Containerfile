FROM debian:12 AS build
WORKDIR /slicefit
COPY . .
RUN rm -rf build && scripts/build slicefit-agent && strip build/slicefit build/slicefit-agent

FROM debian:12-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates coinor-libclp1 \
        libcpp-httplib0.11 libcsv3 libcurl4 libfmt9 libgrpc++1.51 libprometheus-cpp-core1.0 \
        libprotobuf32 libsimdjson14 libspdlog1.10 libyaml-cpp0.7 \
    && rm -rf /var/lib/apt/lists
COPY --from=build /slicefit/build/slicefit /slicefit/build/slicefit-agent /usr/local/bin/
USER 65532
ENTRYPOINT ["slicefit"]
