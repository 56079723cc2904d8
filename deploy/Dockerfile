# From the repository's root: docker build -f deploy/Dockerfile -t weir:0.1.0 .
FROM node:24-slim AS build
WORKDIR /src
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
# The image holds what the npm package holds. Packing builds it.
RUN npm pack --silent && tar -xzf weir-*.tgz && cp package-lock.json package
WORKDIR /src/package
RUN npm ci --omit=dev --ignore-scripts --no-audit --no-fund \
  && rm -r dist/cjs dist/bundle \
  && mkdir bin && ln -s ../dist/server/cli/main.js bin/weir
# Envoy Gateway and Istio's sample start the rate limit service by this name.
RUN printf '%s\n' '#!/bin/sh' 'exec weir ratelimit "$@"' > ../ratelimit && chmod 755 ../ratelimit

FROM node:24-alpine
WORKDIR /app
COPY --from=build /src/package .
COPY --from=build /src/ratelimit /bin/
ENV NODE_ENV=production PATH=/app/bin:$PATH
# A number, so that Kubernetes can tell that it is not root.
USER 1000:1000
EXPOSE 50051 8080
ENTRYPOINT ["weir"]
CMD ["serve"]
