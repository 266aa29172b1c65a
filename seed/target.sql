-- The empty tables that the examples in configs/ write to.
CREATE TABLE cities (id INT PRIMARY KEY, name VARCHAR(40) NOT NULL) DEFAULT CHARSET = utf8mb4;

CREATE TABLE orders (
  id          BIGINT UNSIGNED NOT NULL PRIMARY KEY,
  customer_id INT NOT NULL,
  status      TINYINT NOT NULL,
  amount      DECIMAL(12, 2) NOT NULL,
  ratio       DOUBLE NOT NULL,
  sku         CHAR(16) NOT NULL,
  title       VARCHAR(120) NOT NULL,
  note        VARCHAR(255) NULL,
  created_at  DATETIME(6) NOT NULL,
  ship_date   DATE NULL
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE events (device INT NOT NULL, payload VARCHAR(64) NOT NULL, seen_at DATETIME NOT NULL);
