# A source and a target for the jobs in configs/. For local use only: the passwords are public.
x-mysql: &mysql
  image: mysql:8.4
  environment:
    MYSQL_ROOT_PASSWORD: datax
    MYSQL_DATABASE: shop
    MYSQL_USER: datax
    MYSQL_PASSWORD: datax
  healthcheck:
    # Over TCP, because the server that loads the seed data listens on its socket only.
    test: ["CMD", "mysqladmin", "ping", "--host=127.0.0.1", "--user=datax", "--password=datax", "--silent"]
    interval: 2s
    timeout: 5s
    retries: 90

services:
  source:
    <<: *mysql
    ports:
      - "127.0.0.1:13306:3306"
    volumes:
      - ./seed/orders.sql:/docker-entrypoint-initdb.d/orders.sql:ro
      - ./seed/source.sql:/docker-entrypoint-initdb.d/source.sql:ro

  target:
    <<: *mysql
    command: ["--local-infile=1"]
    ports:
      - "127.0.0.1:13307:3306"
    volumes:
      - ./seed/target.sql:/docker-entrypoint-initdb.d/target.sql:ro
