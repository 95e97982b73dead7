server:
  - !channel
    address: "127.0.0.1:@PORT@"
    insecure-mode: true
authorization:
  method: none
monitoring:
  enabled: false
# Each action in flight holds a thread.
thread-pool-size: 300
connections:
  - !sql-connection &sql
    connection-string: "postgresql://bgd@/postgres?host=@RUN@"
    pool-size: 10
    max-overflow: 20
storages:
  - !disk-storage &blobs
    path: "@RUN@/cache"
caches:
  - !lru-action-cache &results
    storage: *blobs
    max-cached-refs: 1000000
    allow-updates: true
    cache-failed-actions: false
schedulers:
  - !sql-scheduler &queue
    sql: *sql
    storage: *blobs
    action-cache: *results
    # The defaults suit a large farm. They add seconds to each action, and take ten minutes to
    # notice a dead worker.
    bot-session-keepalive-timeout: 10
    session-expiry-timer-interval: 1
    assigners:
      - !priority-age-assigner
        interval: 0.05
        jitter-factor: 0.01
        failure-backoff: 0.2
instances:
  - name: ""
    services:
      - !action-cache
        cache: *results
      - !execution
        scheduler: *queue
      - !cas
        storage: *blobs
      - !bytestream
        storage: *blobs
