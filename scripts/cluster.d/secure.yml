server:
  - !channel
    address: "127.0.0.1:@NEXT_PORT@"
    insecure-mode: false
    credentials:
      tls-server-key: "@RUN@/server.key"
      tls-server-cert: "@RUN@/server.pem"
      tls-client-certs: "@RUN@/client.pem"
  - !channel
    address: "127.0.0.1:@PORT@"
    insecure-mode: false
    credentials:
      tls-server-key: "@RUN@/server.key"
      tls-server-cert: "@RUN@/server.pem"
authorization:
  method: jwt
  secret: "@RUN@/secret"
  algorithm: hs256
monitoring:
  enabled: false
storages:
  - !disk-storage &blobs
    path: "@RUN@/cache"
caches:
  - !lru-action-cache &results
    storage: *blobs
    max-cached-refs: 1000
    allow-updates: true
    cache-failed-actions: false
instances:
  - name: "team/main"
    services:
      - !action-cache
        cache: *results
      - !cas
        storage: *blobs
      - !bytestream
        storage: *blobs
